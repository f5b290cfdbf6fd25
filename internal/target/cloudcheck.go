package target

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/env/container"
	"github.com/sortie/sortie/internal/env/display"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/gcs"
	"github.com/sortie/sortie/internal/store/snapshot"
)

// Check implements Target.
func (t *Cloud) Check(ctx context.Context, q Inquiry) (Report, error) {
	p, k := q.Plan, run.Key{Run: q.Plan.ID}
	r := Report{Root: t.config.Root, Arch: CloudArch, Free: math.MaxInt64, Probed: make([]Probed, len(p.Roles))}
	for i := range p.Roles {
		if r.Problems.Add(checkCloudRole(p, &p.Roles[i])...); p.Engages(&p.Roles[i]) {
			r.Probed[i].Engine = cmp.Or(p.Target.Engine, container.Docker)
		}
	}
	if _, err := t.Project.Token(); err != nil { // every other check would say the same
		var problems problem.List
		r.Request, problems = t.platform.Draft(p, k)
		r.Problems = slices.Concat(problem.From(err), r.Problems, problems)
		return r, nil
	}
	// A secret is lent to one account, and the token of Vertex AI's own does not reach Secret Manager.
	if p.HasSecrets() && p.Target.Google.ServiceAccount == "" {
		account, err := t.Project.DefaultAccount(ctx)
		if r.Problems.Add(problem.From(err)...); err == nil {
			p.Target.Google.ServiceAccount = account
		}
	}
	checks := []func() problem.List{
		func() (problems problem.List) {
			r.Request, problems = t.platform.Prepare(ctx, p, k)
			return problems
		},
		func() problem.List {
			_, problems := t.vault.Check(ctx, t.config.Google.Region, t.config.Google.OwnBucket)
			if problems.Err() != nil {
				return problems
			}
			var err error
			r.Packs, err = snapshot.Packs(ctx, t.store)
			return append(problems, google.Unchecked(err, t.Project.ID, "what the bucket holds")...)
		},
		func() problem.List { return checkURLs(ctx, t.Project.Client, p.Roles...) },
	}
	if p.HasSecrets() {
		checks = append(checks, func() problem.List { return t.vault.CheckAPI(ctx) }, func() problem.List { return t.Project.CheckCaller(ctx, gcs.VaultPermissions...) })
	}
	r.Problems.Add(google.Together(checks...)...)
	return r, ctx.Err()
}

// CloudArch is that of every machine that sortie asks Google for.
const CloudArch = "amd64"

// checkCloudRole finds what a role takes from a host that lasts, and that a new machine does not have.
func checkCloudRole(p *plan.Plan, role *plan.Role) (problems problem.List) {
	refuse := func(what, fix string) {
		problems.Add(problem.Errorf(problem.BadValue, "%s has no %s", p.Target.Name, what).WithFix("%s", fix))
	}
	if role.Setup.Modules != nil {
		refuse("`module` command", "move the modules from the job to the target that has them")
	}
	if role.Mounts != nil && !p.Engages(role) {
		refuse("host to mount folders from", "give the data as an input, from this machine or from gs://")
	}
	if image := role.Image; image != nil && (image.Format == plan.SIF || image.Data.There != "") {
		refuse("way to run "+image.Given, "name an image in a registry, a Docker archive on this machine, or a Dockerfile")
	}
	if role.Display == plan.VirtualDisplay && p.Target.Kind == plan.Vertex && role.Image == nil && role.Environment.Conda == "" {
		missing := display.Missing("in the default image")
		missing.Severity = problem.Warning // the job's setup may install it
		problems.Add(missing)
	}
	return problems
}

// checkURLs finds the gs:// inputs that a client cannot read.
func checkURLs(ctx context.Context, client *google.Client, roles ...plan.Role) (problems problem.List) {
	for _, role := range roles {
		for _, in := range role.Inputs {
			if in.URL == "" {
				continue
			}
			if _, err := gcs.ListFolder(ctx, client, in.URL, 1); err != nil {
				fault := problem.First(err)
				if fault.Message = "the input " + in.Name + ": " + fault.Message; fault.ID == problem.CloudUnavailable {
					fault.Severity = problem.Warning
				}
				problems.Add(fault)
			}
		}
	}
	return problems
}
