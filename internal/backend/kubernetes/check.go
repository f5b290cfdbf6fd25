package kubernetes

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/safefile"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
)

// Prepare implements backend.Backend.
func (b *Backend) Prepare(ctx context.Context, p *plan.Plan, k run.Key) (backend.Request, problem.List) {
	s := settingsOf(p.Target.Options)
	pools := layOut(p)

	// The request depends on what the first two find.
	var seen []node
	problems := together(
		func() problem.List {
			found, err := b.findClaim(ctx)
			s.OneNode = err == nil && b.bucket == nil && !found.isShared()
			return problem.From(err)
		},
		func() problem.List {
			if p.WantsGPUs() || p.WantsTPUs() {
				seen, _ = b.listNodes(ctx) // Most users may not.
			}
			return nil
		},
		func() problem.List { return b.checkRights(ctx, b.rightsFor(p, pools)) },
		func() problem.List { return b.checkQueue(ctx) },
	)
	s.Products = productsOf(seen)
	p.Target.Options = s.into(p.Target.Options)

	request, ofDraft := b.Draft(p, k)
	problems.Add(slices.Concat(ofDraft, checkOneNode(p, s), checkWaiting(p), checkNodes(s, pools, seen))...)
	if isUnanswered(problems) || problem.Has(problems, problem.NoCredentials) {
		return request, problems // Every further call would say the same.
	}

	checks := []func() problem.List{func() problem.List { return b.checkQuota(ctx, demandOf(s, pools)) }}
	if b.bucket != nil {
		checks = append(checks, func() problem.List { return b.bucket.checkLife(ctx, podLife(p)) })
	}
	if !problem.Has(problems, problem.CloudPermissionDenied) {
		made, _ := b.objectsFor(p, pools)
		for _, item := range made {
			checks = append(checks, func() problem.List { return problem.From(b.rehearse(ctx, item)) })
		}
	}
	problems.Add(together(checks...)...)
	return request, problems
}

// together runs checks at once, and returns their problems in order.
func together(checks ...func() problem.List) problem.List {
	found := make([]problem.List, len(checks))
	var all sync.WaitGroup
	for i, check := range checks {
		all.Go(func() { found[i] = check() })
	}
	all.Wait()

	var problems problem.List
	problems.Add(slices.Concat(found...)...)
	return problems
}

// unchecked is for a check that a job can do without. A user who may not make it is not told so at every run.
func unchecked(err error, what string) problem.List {
	if err == nil || hasCode(err, http.StatusForbidden) {
		return nil
	}
	cause := problem.First(err)
	return problem.List{problem.Warnf(problem.NotChecked, "could not check %s (%s)", what, cause.Message).WithFix("%s", cause.Fix)}
}

// listNodes takes the list from the server's cache, since it is long.
func (b *Backend) listNodes(ctx context.Context) ([]node, error) {
	return list[node](ctx, b.api, nodes, url.Values{"resourceVersion": {"0"}})
}

// A right is something that a user may do.
type right struct {
	verb        string
	resource    resource
	subresource string
}

func (r right) String() string {
	return r.verb + " " + strings.TrimSuffix(r.resource.name+"/"+r.subresource, "/")
}

// A WebSocket begins with a GET, and newer clusters also ask for the right to create.
var (
	runRights     = []right{{"create", jobs, ""}, {"list", jobs, ""}, {"delete", jobs, ""}, {"list", pods, ""}}
	ownerRights   = []right{{"get", jobs, ""}, {"patch", jobs, ""}}
	secretRights  = []right{{"create", secrets, ""}}
	claimRights   = []right{{"get", claims, ""}, {"get", pods, "exec"}, {"create", pods, "exec"}}
	forwardRights = []right{{"get", pods, "portforward"}, {"create", pods, "portforward"}}
)

// rightsFor lists those that a plan needs.
func (b *Backend) rightsFor(p *plan.Plan, pools []pool) []right {
	needed := slices.Clone(runRights)
	hasSecret := p.HasSecrets() || b.bucket != nil && b.bucket.secretFiles() != nil
	hasService := slices.ContainsFunc(pools, pool.spansHosts)
	if hasSecret || hasService || len(pools) > 1 {
		needed = append(needed, ownerRights...)
	}
	if hasSecret {
		needed = append(needed, secretRights...)
	}
	if hasService {
		needed = append(needed, right{"create", services, ""})
	}
	if b.bucket == nil {
		needed = append(needed, claimRights...)
	}
	if p.Interactive {
		needed = append(needed, forwardRights...)
	}
	return needed
}

func (b *Backend) checkRights(ctx context.Context, needed []right) problem.List {
	lacking, err := b.lackingRights(ctx, needed)
	if err != nil || lacking == nil {
		return problem.From(err)
	}
	const message = "in the namespace %s you may not %s"
	denied := problem.Errorf(problem.CloudPermissionDenied, message, b.settings.Namespace, strings.Join(lacking, ", "))
	return problem.List{denied.WithFix(askForRole)}
}

// lackingRights names those of some rights that the user does not have.
func (b *Backend) lackingRights(ctx context.Context, wanted []right) ([]string, error) {
	answers := make([]struct{ Status struct{ Allowed bool } }, len(wanted))
	errs := make([]error, len(wanted))
	var all sync.WaitGroup
	for i, r := range wanted {
		attributes := object{
			"namespace":   b.settings.Namespace,
			"verb":        r.verb,
			"group":       r.resource.group,
			"resource":    r.resource.name,
			"subresource": r.subresource,
		}
		review := object{"spec": object{"resourceAttributes": attributes}}
		all.Go(func() { errs[i] = b.api.create(ctx, selfReviews, review, &answers[i]) })
	}
	all.Wait()

	var lacking []string
	for i, r := range wanted {
		if errs[i] != nil {
			return nil, errs[i]
		}
		if !answers[i].Status.Allowed {
			lacking = append(lacking, r.String())
		}
	}
	return lacking, nil
}

// findClaim returns the target's claim, or why it cannot hold runs. A target with a bucket has no claim and no error.
func (b *Backend) findClaim(ctx context.Context) (claim, error) {
	if b.bucket != nil {
		return claim{}, nil
	}
	name := b.settings.Claim
	if name == "" {
		return claim{}, problem.Errorf(problem.BadTarget, "the target has nowhere to keep runs").
			WithFix("%s", b.suggestClaims(ctx))
	}

	found, err := get[claim](ctx, b.api, claims, name)
	switch {
	case hasCode(err, http.StatusNotFound):
		return found, problem.Errorf(problem.BadTarget, "the namespace %s has no claim %s", b.settings.Namespace, name).
			WithFix("%s", b.suggestClaims(ctx))
	case err != nil:
		return found, err
	case found.Status.Phase == "Lost" || !found.Metadata.DeletionTimestamp.IsZero():
		return found, problem.Errorf(problem.BadTarget, "the claim %s has lost its volume, or is being deleted", name).
			WithFix("%s", b.suggestClaims(ctx))
	case !found.isUsable():
		modes := strings.Join(found.Spec.AccessModes, " and ")
		return found, problem.Errorf(problem.BadTarget, "the claim %s is %s, so two pods cannot write to it", name, modes).
			WithFix("%s", b.suggestClaims(ctx))
	}
	return found, nil
}

func (b *Backend) suggestClaims(ctx context.Context) string {
	all, _ := list[claim](ctx, b.api, claims, nil) // It is only a suggestion.
	var names []string
	for _, c := range all {
		if c.isUsable() && c.Metadata.Name != b.settings.Claim {
			names = append(names, c.Metadata.Name)
		}
	}
	if names == nil {
		return "make a ReadWriteMany claim and name it as the target's `volume`, or give the target a `bucket`"
	}
	return "set the target's `volume` to one of these, or give it a `bucket`: " + text.Some(names, 10)
}

func checkOneNode(p *plan.Plan, s settings) problem.List {
	if !s.OneNode || len(p.Nodes()) == 1 {
		return nil
	}
	const message = "the claim %s is ReadWriteOnce, so only one node can mount it, and the job has %d"
	tooMany := problem.Errorf(problem.BadValue, message, s.Claim, len(p.Nodes()))
	return problem.List{tooMany.WithFix("give the target a ReadWriteMany claim or a bucket, or use procs_per_node")}
}

// checkWaiting refuses secrets that would have to be kept before there is a Job to own them.
func checkWaiting(p *plan.Plan) problem.List {
	if !p.Waits() || !p.HasSecrets() {
		return nil
	}
	what := "secrets"
	fix := "submit it once the other has ended, as with `sortie wait RUN && sortie run ...`"
	if !slices.ContainsFunc(p.Roles, func(r plan.Role) bool { return len(r.Secrets) > 0 }) {
		what = "a webhook, whose URL is a secret"
		fix = "add `--notify none`, or " + fix
	}
	const message = "on Kubernetes a run that waits for another has no Job yet to own a Secret, so it cannot have %s"
	return problem.List{problem.Errorf(problem.BadValue, message, what).WithFix("%s", fix)}
}

// checkNodes warns of accelerators that none of the nodes in sight has.
func checkNodes(s settings, pools []pool, seen []node) problem.List {
	var problems problem.List
	for _, pl := range pools {
		wanted, err := s.acceleratorFor(pl.shape.Resources)
		if err != nil || wanted.count == 0 || seen == nil || slices.ContainsFunc(seen, wanted.isOn) {
			continue
		}
		const message = "no node has the accelerators that %s asks for, so it will wait unless the cluster adds one"
		problems.Add(problem.Warnf(problem.NodesUnavailable, message, strings.Join(pl.roles, " and ")).
			WithFix("the nodes have: %s", strings.Join(describeGPUs(seen), "; ")))
	}
	return problems
}

// checkQueue looks for a queue of Kueue's. Those of the other systems are outside the namespace.
func (b *Backend) checkQueue(ctx context.Context) problem.List {
	if b.settings.queueSystem() != kueue {
		return nil
	}
	// Every user may ask this, while a list of queues is forbidden also where there are none.
	err := b.api.call(ctx, request{method: http.MethodGet, path: "/apis/" + kueueGroup}, nil)
	if hasCode(err, http.StatusNotFound) {
		return problem.List{problem.Errorf(problem.BadTarget, "the cluster has no Kueue, so the job would never start").
			WithFix("remove the target's queue, or set its scheduler to volcano or kai")}
	}

	names, err := b.localQueues(ctx)
	switch {
	case err != nil:
		return unchecked(err, "the queue")
	case !slices.Contains(names, b.settings.Queue):
		return problem.List{problem.Errorf(problem.BadTarget, "the namespace has no queue %s", b.settings.Queue).
			WithFix("set the target's queue to one of these: %s", text.Some(names, 10))}
	}
	return nil
}

func (b *Backend) localQueues(ctx context.Context) ([]string, error) {
	queues, err := listKueue[named](ctx, b.api, "localqueues", nil)
	return namesOf(queues), err
}

func namesOf(objects []named) []string {
	var names []string
	for _, found := range objects {
		names = append(names, found.Metadata.Name)
	}
	return names
}

// rehearse returns the reason for which the cluster would refuse an object, or the pods of a Job.
func (b *Backend) rehearse(ctx context.Context, item object) error {
	err := b.api.rehearse(ctx, resourceOf[item["kind"]], item)
	if err == nil && item["kind"] == "Job" {
		err = b.api.rehearse(ctx, pods, podOf(item))
	}

	refused, isRefusal := errors.AsType[refusal](err)
	switch {
	case !isRefusal || isUnanswered(err):
		return err
	case isDenial(refused): // A user may make Jobs and no pods. The rights that matter have their own check.
		return nil
	case refused.code == http.StatusConflict || isOverQuota(refused.message):
		return nil
	}
	return problem.Errorf(problem.CloudRequestInvalid, "the cluster would refuse the pod: %w", refused).
		WithFix("%s", fixForRefusal(refused.message))
}

func isOverQuota(message string) bool { return strings.Contains(message, "exceeded quota") }

func fixForRefusal(message string) string {
	switch {
	case strings.Contains(message, "PodSecurity"):
		return "remove what it names from the target's `pod`; if it names root, remove `run_as: 0`"
	case strings.Contains(message, "security context constraint"):
		return "set the target's `run_as` to an id in the range that it names"
	case strings.Contains(message, "usage per ") || strings.Contains(message, "must specify"):
		return "set the job's cpus, memory and disk_size as it says"
	}
	return "change the job's resources, or the target's `pod`, as it says"
}

// CheckStore implements backend.Service. On a claim it really writes, which starts the access pod.
func (b *Backend) CheckStore(ctx context.Context) problem.List {
	if b.bucket != nil {
		return b.bucket.check(ctx)
	}

	key := run.Dir + "/" + safefile.TempName("")
	err := b.store.Put(ctx, key, store.Bytes(make([]byte, 8<<10)))
	if err == nil {
		err = b.store.Delete(ctx, key)
	}
	if !problem.Has(err, problem.PermissionDenied) {
		return problem.From(err)
	}
	const fix = "set `run_as` to the id that owns the claim's files, or name a folder that is yours, as in `volume: %s/NAME`; " +
		"if the claim is new, `pod: {spec: {securityContext: {fsGroup: %d}}}` hands all of it to that group"
	unwritable := problem.Errorf(problem.PermissionDenied, "the user %d cannot write to %s", b.settings.user(), b.root)
	return problem.List{unwritable.WithFix(fix, b.settings.Claim, b.settings.user())}
}

// EnsureStore implements backend.Service. sortie makes neither a claim nor a bucket.
func (*Backend) EnsureStore(context.Context) error { return nil }
