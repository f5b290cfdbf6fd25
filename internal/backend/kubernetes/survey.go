package kubernetes

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
)

// Survey implements backend.Service. It makes nothing, so a claim's access pod waits for the first check.
func (b *Backend) Survey(ctx context.Context) problem.List {
	if b.bucket != nil {
		return together(
			func() problem.List { return b.checkRights(ctx, slices.Concat(runRights, ownerRights, secretRights)) },
			func() problem.List { return b.checkQueue(ctx) },
			func() problem.List { return b.bucket.survey(ctx) },
		)
	}
	return together(
		func() problem.List { return b.checkRights(ctx, slices.Concat(runRights, claimRights)) },
		func() problem.List { return b.checkQueue(ctx) },
		func() problem.List {
			_, err := b.findClaim(ctx)
			if b.settings.Claim == "" && b.proposeClaim(ctx) != nil {
				return nil
			}
			return problem.From(err)
		},
	)
}

// Describe implements backend.Describer.
func (b *Backend) Describe(ctx context.Context) (backend.Description, error) {
	var version struct{ GitVersion string }
	if err := b.api.call(ctx, request{method: http.MethodGet, path: "/version"}, &version); err != nil {
		return backend.Description{}, err
	}
	s := b.settings
	cluster := fmt.Sprintf("Kubernetes %s, context %s, namespace %s", version.GitVersion, s.Context, s.Namespace)

	queues, proposedQueue := b.describeQueues(ctx)
	return backend.Description{
		Topics: []backend.Topic{
			{Name: "cluster", Lines: []string{cluster}},
			{Name: "you may", Lines: b.describeRights(ctx)},
			{Name: "claims", Lines: b.describeClaims(ctx)},
			{Name: "quota", Lines: b.describeQuotas(ctx)},
			{Name: "GPUs", Lines: b.describeNodes(ctx)},
			{Name: "queues", Lines: queues},
		},
		Proposals: slices.Concat(b.proposePins(), b.proposeClaim(ctx), proposedQueue),
	}, nil
}

// linesOr returns what was found, or else says why there is nothing.
func linesOr(lines []string, err error, none string) []string {
	switch {
	case hasCode(err, http.StatusForbidden):
		return []string{"you may not list them"}
	case err != nil:
		return []string{"not known: " + problem.First(err).Message}
	case len(lines) == 0:
		return []string{none}
	}
	return lines
}

func (b *Backend) describeRights(ctx context.Context) []string {
	uses := []struct {
		what   string
		rights []right
	}{
		{"run jobs", slices.Concat(runRights, ownerRights)},
		{"reach a claim", claimRights},
		{"give jobs secrets", secretRights},
		{"open shells and ports", forwardRights},
	}

	var may, mayNot []string
	for _, use := range uses {
		lacking, err := b.lackingRights(ctx, use.rights)
		switch {
		case err != nil:
			return linesOr(nil, err, "")
		case lacking == nil:
			may = append(may, use.what)
		default:
			mayNot = append(mayNot, fmt.Sprintf("not %s, for want of %s", use.what, strings.Join(lacking, ", ")))
		}
	}
	if may == nil {
		return mayNot
	}
	return append([]string{strings.Join(may, ", ")}, mayNot...)
}

func (c claim) size() float64 { return parseQuantity(c.Spec.Resources.Requests["storage"]) }

func (b *Backend) describeClaims(ctx context.Context) []string {
	all, err := list[claim](ctx, b.api, claims, nil)
	var lines []string
	for _, c := range all {
		modes := strings.Join(c.Spec.AccessModes, " and ")
		lines = append(lines, fmt.Sprintf("%s: %s, %s, %s", c.Metadata.Name, units.Size(int64(c.size())), modes, c.Status.Phase))
	}
	return linesOr(lines, err, "none")
}

func (b *Backend) describeQuotas(ctx context.Context) []string {
	all, err := list[quota](ctx, b.api, quotas, nil)
	var lines []string
	for _, q := range all {
		for _, line := range sortedKeys(q.Spec.Hard) {
			used := formatAmount(line, parseQuantity(q.Status.Used[line]))
			limit := formatAmount(line, parseQuantity(q.Spec.Hard[line]))
			lines = append(lines, fmt.Sprintf("%s: %s of %s in use", line, used, limit))
		}
	}
	return linesOr(lines, err, "none")
}

func (b *Backend) describeNodes(ctx context.Context) []string {
	all, err := b.listNodes(ctx)
	if hasCode(err, http.StatusForbidden) {
		return []string{"you may not list the nodes; a model is asked for by the labels that most clusters give it"}
	}
	return linesOr(describeGPUs(all), err, "")
}

var acceleratorResource = text.Pattern(`^(nvidia\.com/|amd\.com/|google\.com/tpu$)`)

// describeGPUs returns a line for each kind of node that has accelerators.
func describeGPUs(all []node) []string {
	counts := map[string]int{}
	for _, n := range all {
		name := n.Metadata.Labels["cloud.google.com/gke-tpu-accelerator"]
		for _, label := range modelLabels {
			name = cmp.Or(name, n.Metadata.Labels[label])
		}
		for offered, amount := range n.Status.Allocatable {
			if acceleratorResource().MatchString(offered) && parseQuantity(amount) > 0 {
				counts[fmt.Sprintf("%s x %s, as %s", amount, cmp.Or(name, "an unnamed model"), offered)]++
			}
		}
	}

	var lines []string
	for _, kind := range sortedKeys(counts) {
		lines = append(lines, text.Count(counts[kind], "node")+" with "+kind)
	}
	return linesOr(lines, nil, "none for now")
}

// describeQueues also proposes Kueue's queue, if the namespace has just one.
func (b *Backend) describeQueues(ctx context.Context) ([]string, []backend.Proposal) {
	// A cluster that lacks a system and a user who may not see its queues both have none to show.
	ofKueue, _ := b.localQueues(ctx)
	ofVolcano, _ := list[named](ctx, b.api, resource{"scheduling.volcano.sh", "v1beta1", "queues", true}, nil)
	ofKAI, _ := list[named](ctx, b.api, resource{"scheduling.run.ai", "v2", "queues", true}, nil)

	var lines []string
	bySystem := map[string][]string{kueue: ofKueue, volcano: namesOf(ofVolcano), kai: namesOf(ofKAI)}
	for _, system := range sortedKeys(bySystem) {
		if names := bySystem[system]; names != nil {
			lines = append(lines, system+": "+text.Some(names, 20))
		}
	}
	lines = linesOr(lines, nil, "none that you can see")

	if len(ofKueue) != 1 || b.settings.Queue != "" {
		return lines, nil
	}
	return lines, []backend.Proposal{{Key: "queue", Value: ofKueue[0], Why: "it is the namespace's only queue"}}
}

// proposePins proposes to write down what now follows from the user's variables and kubeconfig.
func (b *Backend) proposePins() []backend.Proposal {
	s := b.settings
	values := map[string]string{"context": s.Context, "namespace": s.Namespace}
	if len(s.Kubeconfig) == 1 {
		values["kubeconfig"] = s.Kubeconfig[0]
	}

	var proposals []backend.Proposal
	for _, key := range s.Implied {
		if values[key] != "" {
			proposals = append(proposals, backend.Proposal{Key: key, Value: values[key], Why: "the target stays put when kubectl moves on"})
		}
	}
	return proposals
}

// proposeClaim picks the largest that all nodes can share, or else the largest, for a target that has no store.
func (b *Backend) proposeClaim(ctx context.Context) []backend.Proposal {
	if b.bucket != nil || b.settings.Claim != "" {
		return nil
	}
	all, _ := list[claim](ctx, b.api, claims, nil) // The description says why there are none.
	candidates := where(all, claim.isShared)
	why := "runs need a place, and all nodes can share this claim"
	if len(candidates) == 0 {
		candidates = where(all, claim.isUsable)
		why = "runs need a place, and this claim serves those of one node"
	}
	if len(candidates) == 0 {
		return nil
	}
	largest := slices.MaxFunc(candidates, func(a, b claim) int { return cmp.Compare(a.size(), b.size()) })
	return []backend.Proposal{{Key: "volume", Value: largest.Metadata.Name, Why: why}}
}
