package gce

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/cloud/google/machine"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/gcs"
)

// permissions returns what it takes to end a run's machines, and to make them.
func permissions(p *plan.Plan) (toEnd, toMake []string) {
	toEnd = []string{"compute.instances.list"}
	if p.WantsTPUs() {
		toEnd = append(toEnd, "tpu.nodes.delete", "tpu.nodes.get", "tpu.nodes.list")
		toMake = append(toMake, "tpu.nodes.create", "tpu.operations.get")
	}
	isOnVMs := func(r plan.Role) bool { return r.Resources.TPU == "" }
	if hasKeeper(p) || slices.ContainsFunc(p.Roles, isOnVMs) {
		toEnd = append(toEnd, "compute.instances.delete", "compute.instances.get")
		toMake = append(toMake, permissionsToMakeVMs(settingsOf(p))...)
	}
	return toEnd, toMake
}

func permissionsToMakeVMs(g google.Settings) []string {
	wanted := []string{
		"compute.instances.create",
		"compute.instances.setLabels",
		"compute.instances.setMetadata",
		"compute.instances.setServiceAccount",
		"compute.disks.create",
		"compute.disks.setLabels",
		"compute.zoneOperations.get",
	}
	if g.Tags != nil {
		wanted = append(wanted, "compute.instances.setTags")
	}
	if ownerOf(cmp.Or(g.Subnet, g.Network), g) != g.Project { // Those for a shared network are in another project.
		return wanted
	}
	wanted = append(wanted, "compute.subnetworks.use")
	if !g.InternalOnly {
		wanted = append(wanted, "compute.subnetworks.useExternalIp")
	}
	return wanted
}

// accountPermissions returns what the machines' own account needs.
func accountPermissions(p *plan.Plan) []string {
	toEnd, toMake := permissions(p)
	wanted := slices.Concat(toEnd, gcs.ObjectPermissions)
	if hasKeeper(p) && (p.Resume != nil || p.Sweep != nil || p.Waits()) {
		wanted = slices.Concat(wanted, toMake, []string{google.ActAs})
	}
	return wanted
}

// account returns the address of the machines' account.
func (b *Backend) account(ctx context.Context, p *plan.Plan) (string, error) {
	if own := settingsOf(p).ServiceAccount; own != "" {
		return own, nil
	}
	return b.Project.DefaultAccount(ctx)
}

// Prepare implements backend.Backend. It completes the plan's target with what it learns.
func (b *Backend) Prepare(ctx context.Context, p *plan.Plan, k run.Key) (backend.Request, problem.List) {
	ofSecrets := b.PrepareSecrets(ctx, p)

	// These come first, since any doubt that they leave gives the run a keeper.
	g := settingsOf(p)
	account, accountErr := b.account(ctx, p)
	doubts := google.Together(
		func() problem.List { return b.checkNetwork(ctx, &g) },
		func() problem.List {
			if accountErr != nil {
				return google.Unchecked(accountErr, b.Project.ID, "the machines' service account")
			}
			return b.CheckJobAccount(ctx, p, account, accountPermissions(p))
		},
	)
	g.Unverified = len(doubts) > 0 && doubts.Err() == nil
	p.Target.Options = g.Into(p.Target.Options)

	request, ofRequest := b.Draft(p, k)
	toEnd, toMake := permissions(p)
	checks := []func() problem.List{
		func() problem.List { return b.checkAPI(ctx) },
		func() problem.List { return b.Project.CheckCaller(ctx, slices.Concat(toEnd, toMake)...) },
		func() problem.List { return b.checkVMTypes(ctx, p) },
		func() problem.List { return b.checkQuotas(ctx, p) },
	}
	if accountErr == nil {
		checks = append(checks, func() problem.List { return b.Project.CheckActAs(ctx, account) })
	}
	if p.WantsTPUs() {
		checks = append(checks, func() problem.List { return b.checkTPUs(ctx, p) })
	}
	for _, image := range bootImages(request) {
		checks = append(checks, func() problem.List { return b.checkImage(ctx, image) })
	}
	return request, slices.Concat(ofSecrets, ofRequest, doubts, google.Together(checks...))
}

func (b *Backend) checkAPI(ctx context.Context) problem.List {
	err := b.Project.API.ProbeInstances(ctx, b.Project.ID, b.Zone)
	return google.Required(err, b.Project.ID, "Compute Engine in "+b.Zone)
}

// vmTypeOf returns the type of a role's VMs, unless it is on TPUs or no type fits it.
func vmTypeOf(role plan.Role) (machine.Type, bool) {
	t, err := machine.Fit(role.Resources, machine.Compute)
	return t, err == nil && role.Resources.TPU == ""
}

// checkVMTypes checks that the zone has each machine type and GPU.
func (b *Backend) checkVMTypes(ctx context.Context, p *plan.Plan) problem.List {
	const fix = "ask for other resources, or give the target another zone; " +
		"`gcloud compute accelerator-types list` and `machine-types list` show what each has"
	var problems problem.List
	for _, role := range p.Roles {
		t, ok := vmTypeOf(role)
		if !ok {
			continue
		}
		if google.IsMissing(b.Project.API.ProbeMachineType(ctx, b.Project.ID, b.Zone, t.Name)) {
			problems.Add(b.notOffered(t.Name).WithFix(fix))
		}
		if t.GPU.Attached && google.IsMissing(b.Project.API.ProbeGPUType(ctx, b.Project.ID, b.Zone, t.GPU.Compute)) {
			problems.Add(b.notOffered(t.GPU.Name).WithFix(fix))
		}
	}
	return problems
}

func (b *Backend) notOffered(what string) problem.Problem {
	return problem.Errorf(problem.CloudRequestInvalid, "the zone %s has no %s", b.Zone, what)
}

// checkTPUs checks that the zone has each type of slice and each runtime version.
func (b *Backend) checkTPUs(ctx context.Context, p *plan.Plan) problem.List {
	types, err := b.tpuTypes(ctx)
	if err != nil {
		return google.Required(err, b.Project.ID, "the TPU API in "+b.Zone)
	}
	offered, versionsErr := b.Project.API.ListTPURuntimes(ctx, b.parent())
	var versions []string
	for _, runtime := range offered {
		versions = append(versions, runtime.Version)
	}

	var problems problem.List
	for _, role := range p.Roles {
		if role.Resources.TPU == "" {
			continue
		}
		name := "tpu-" + role.Resources.TPU
		version := runtimeOf(p, role.Resources)
		switch {
		case !slices.Contains(types, name):
			others := cmp.Or(text.Some(types, 20), "no TPUs")
			problems.Add(b.notOffered(name).WithFix("it offers %s; or give the target another zone", others))
		case versionsErr == nil && !slices.Contains(versions, version):
			missing := b.notOffered("TPU runtime version " + version)
			problems.Add(missing.WithFix("set runtime_version to one of %s", text.Some(versions, 20)))
		}
	}
	return append(problems, google.Unchecked(versionsErr, b.Project.ID, "the TPU's runtime version")...)
}

// tpuTypes lists those of the zone, as a job file names them.
func (b *Backend) tpuTypes(ctx context.Context) ([]string, error) {
	offered, err := b.Project.API.ListTPUTypes(ctx, b.parent())
	if err != nil {
		return nil, err
	}
	var names []string
	for _, t := range offered {
		names = append(names, "tpu-"+t.Type)
	}

	// Only the first are shown, and the small slices of every generation should be among them.
	digits := func(name string) int { return len(name) - strings.LastIndex(name, "-") }
	slices.SortFunc(names, func(a, b string) int {
		return cmp.Or(cmp.Compare(digits(a), digits(b)), cmp.Compare(a, b))
	})
	return names, nil
}
