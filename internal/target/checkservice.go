package target

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"

	"github.com/sortie/sortie/internal/env/container"
	"github.com/sortie/sortie/internal/env/display"
	"github.com/sortie/sortie/internal/env/provision"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	stores "github.com/sortie/sortie/internal/store/all"
	"github.com/sortie/sortie/internal/store/snapshot"
)

// checkService is Check for a target that has no host to try things on.
func (s *Site) checkService(ctx context.Context, q CheckRequest) (Report, error) {
	p := q.Plan
	report := Report{
		Root:   s.config.Root,
		Arch:   s.kind.Arch,
		Free:   math.MaxInt64,
		Probed: make([]Probed, len(p.Roles)),
	}
	for i := range p.Roles {
		role := &p.Roles[i]
		report.Problems.Add(checkCloudRole(p, role)...)
		if p.Engages(role) {
			report.Probed[i].Engine = cmp.Or(p.Target.Engine, container.Docker)
		}
	}

	// The backend may settle options in its plan, and the caller's must not change.
	own := *p
	key := run.Key{Run: p.ID}
	if err := s.service.LogIn(ctx); err != nil {
		// Every check that takes a call would say the same.
		request, ofDraft := s.service.Draft(&own, key)
		report.Request = request
		report.Problems = slices.Concat(problem.From(err), report.Problems, ofDraft)
		return report, nil
	}

	var ofBackend, ofStore, ofInputs problem.List
	var checks sync.WaitGroup
	checks.Go(func() { report.Request, ofBackend = s.backend.Prepare(ctx, &own, key) })
	if s.remote == nil {
		checks.Go(func() { report.Packs, ofStore = s.checkBucket(ctx) })
	}
	checks.Go(func() { ofInputs = s.checkURLsFromHere(ctx, q) })
	checks.Wait()

	report.Problems.Add(slices.Concat(ofBackend, ofStore, ofInputs)...)
	report.Options = own.Target.Options

	// Reaching a remote folder starts something on the platform, so that waits until the platform would take the job.
	if s.remote != nil && ofBackend.Err() == nil {
		if err := s.checkRemote(ctx, p, &report); err != nil {
			return Report{}, err
		}
	}
	return report, ctx.Err()
}

// checkURLsFromHere tries the inputs in buckets with what the machines will have, as far as that is known.
func (s *Site) checkURLsFromHere(ctx context.Context, q CheckRequest) problem.List {
	t := q.Plan.Target
	host := shell.Environ(stores.AsOnMachine(s.config.Root, s.host.Env))
	host = host.With(host.WithEnvs(t.Setup.Envs).Only(stores.JobVariables...))
	// The target's setup may find credentials, and a machine that is not new may have an identity of its own.
	mayHaveMore := len(t.Setup.Steps) > 0 || !t.Traits.MachinePerNode

	var problems problem.List
	for i := range q.Plan.Roles {
		role := &q.Plan.Roles[i]
		var secrets shell.Environ
		if i < len(q.Probes) {
			secrets = q.Probes[i].Secrets
		}
		access := stores.Access{Options: t.Options, Env: provision.InputEnviron(host, role, secrets)}
		for _, p := range checkURLs(ctx, access, *role) {
			if p.ID == problem.NoCredentials && mayHaveMore {
				p = p.AsWarning()
			}
			problems.Add(p)
		}
	}
	return problems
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
		problems.Add(problem.Warnf(problem.NotChecked, "could not check what the bucket holds (%s)", cause.Message).
			WithFix("%s", cause.Fix))
	}
	return packs, problems
}

// checkCloudRole finds what a role takes from a host that lasts, and that a new machine does not have.
func checkCloudRole(p *plan.Plan, role *plan.Role) problem.List {
	var problems problem.List
	lacks := func(what, fix string) {
		problems.Add(lacking(problem.BadValue, p.Target, what, fix))
	}
	if role.Setup.Modules != nil {
		lacks("`module` command", "move the modules from the job to the target that has them")
	}
	if role.Mounts != nil && !p.Engages(role) {
		lacks("host to mount folders from", "give the data as an input, from this machine or from gs://")
	}
	if image := role.Image; image != nil && (image.IsEngineFile() || image.Data.There != "") {
		lacks("way to run "+image.Given, "name an image in a registry, a Docker archive on this machine, or a Dockerfile")
	}

	hasDefaultImage := p.Target.Traits.PlatformRunsImage && role.Image == nil
	if role.Display == plan.VirtualDisplay && hasDefaultImage && role.Environment.Conda == "" {
		// The job's setup may install it.
		problems.Add(display.Missing("in the default image").AsWarning())
	}
	return problems
}
