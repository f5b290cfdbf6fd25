package target

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"

	"github.com/sortie/sortie/internal/env/container"
	"github.com/sortie/sortie/internal/env/display"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	stores "github.com/sortie/sortie/internal/store/all"
	"github.com/sortie/sortie/internal/store/snapshot"
)

// checkService is Check for a target that has no host to try things on.
func (s *Site) checkService(ctx context.Context, p *plan.Plan) (Report, error) {
	k := run.Key{Run: p.ID}
	r := Report{Root: s.config.Root, Arch: s.kind.Arch, Free: math.MaxInt64, Probed: make([]Probed, len(p.Roles))}
	for i := range p.Roles {
		r.Problems.Add(checkCloudRole(p, &p.Roles[i])...)
		if p.Engages(&p.Roles[i]) {
			r.Probed[i].Engine = cmp.Or(p.Target.Engine, container.Docker)
		}
	}
	if err := s.service.LogIn(ctx); err != nil { // Every other check would say the same.
		var problems problem.List
		r.Request, problems = s.service.Draft(p, k)
		r.Problems = slices.Concat(problem.From(err), r.Problems, problems)
		return r, nil
	}
	var ofBackend, ofStore, ofInputs problem.List
	access := stores.Access{Options: p.Target.Options, Env: s.host.Env}
	var checks sync.WaitGroup
	checks.Go(func() { r.Request, ofBackend = s.backend.Prepare(ctx, p, k) })
	checks.Go(func() { r.Packs, ofStore = s.checkBucket(ctx) })
	checks.Go(func() { ofInputs = checkURLs(ctx, access, p.Roles...) })
	checks.Wait()
	r.Problems.Add(slices.Concat(ofBackend, ofStore, ofInputs)...)
	r.Options = p.Target.Options
	return r, ctx.Err()
}

// checkBucket also returns the sizes of the packs in it.
func (s *Site) checkBucket(ctx context.Context) (map[string]int64, problem.List) {
	problems := s.service.CheckStore(ctx)
	if problems.Err() != nil {
		return nil, problems
	}
	packs, err := snapshot.Packs(ctx, s.store)
	if err != nil {
		cause := problem.First(err)
		problems.Add(problem.Warnf(problem.NotChecked, "could not check what the bucket holds (%s)", cause.Message).WithFix("%s", cause.Fix))
	}
	return packs, problems
}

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
	if role.Display == plan.VirtualDisplay && p.Target.Traits.PlatformRunsImage && role.Image == nil && role.Environment.Conda == "" {
		missing := display.Missing("in the default image")
		missing.Severity = problem.Warning // the job's setup may install it
		problems.Add(missing)
	}
	return problems
}

// checkURLs finds the gs:// inputs that a client cannot read.
func checkURLs(ctx context.Context, access stores.Access, roles ...plan.Role) (problems problem.List) {
	for _, role := range roles {
		for _, in := range role.Inputs {
			if in.URL == "" {
				continue
			}
			if err := stores.CheckInput(ctx, in.URL, access); err != nil {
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
