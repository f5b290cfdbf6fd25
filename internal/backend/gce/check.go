package gce

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	compute "google.golang.org/api/compute/v1"
	tpu "google.golang.org/api/tpu/v2"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/cloud/google/machine"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/gcs"
)

// These quotas are the project's, and the others a region's.
const (
	allGPUs = "GPUS_ALL_REGIONS"
	allCPUs = "CPUS_ALL_REGIONS"
)

// permissions returns what it takes to end a run's machines, and to make them.
func permissions(p *plan.Plan) (toEnd, toMake []string) {
	toEnd = []string{"compute.instances.list"}
	if p.WantsTPUs() {
		toEnd, toMake = append(toEnd, "tpu.nodes.delete", "tpu.nodes.get", "tpu.nodes.list"), []string{"tpu.nodes.create", "tpu.operations.get"}
	}
	if hasKeeper(p) || slices.ContainsFunc(p.Roles, func(r plan.Role) bool { return r.Resources.TPU == "" }) {
		toEnd = append(toEnd, "compute.instances.delete", "compute.instances.get")
		toMake = append(toMake, "compute.instances.create", "compute.instances.setLabels", "compute.instances.setMetadata",
			"compute.instances.setServiceAccount", "compute.disks.create", "compute.disks.setLabels", "compute.zoneOperations.get")
		g := google.SettingsOf(p.Target.Options)
		if g.Tags != nil {
			toMake = append(toMake, "compute.instances.setTags")
		}
		if ownerOf(cmp.Or(g.Subnet, g.Network), g) == g.Project { // a shared network's are in another project
			toMake = append(toMake, "compute.subnetworks.use")
			if !g.InternalOnly {
				toMake = append(toMake, "compute.subnetworks.useExternalIp")
			}
		}
	}
	return toEnd, toMake
}

// accountPermissions returns what the machines' own account needs.
func accountPermissions(p *plan.Plan) []string {
	toEnd, toMake := permissions(p)
	wanted := slices.Concat(toEnd, gcs.ObjectPermissions)
	if hasKeeper(p) && (p.Resume != nil || p.Sweep != nil) {
		wanted = slices.Concat(wanted, toMake, []string{google.ActAs})
	}
	return wanted
}

// account returns the address of the machines' account.
func (b *Backend) account(ctx context.Context, p *plan.Plan) (string, error) {
	if own := google.SettingsOf(p.Target.Options).ServiceAccount; own != "" {
		return own, nil
	}
	return b.Project.DefaultAccount(ctx)
}

// Prepare implements backend.Backend. It completes the plan's target with what it learns.
func (b *Backend) Prepare(ctx context.Context, p *plan.Plan, k run.Key) (backend.Request, problem.List) {
	secrets := b.PrepareSecrets(ctx, p)
	// These come first, since any doubt that they leave gives the run a keeper.
	g := google.SettingsOf(p.Target.Options)
	account, accountErr := b.account(ctx, p)
	doubts := google.Together(
		func() problem.List { return b.checkNetwork(ctx, &g) },
		func() problem.List {
			if accountErr != nil {
				return google.Unchecked(accountErr, b.Project.ID, "the machines' service account")
			}
			a := google.Account{Email: account, Who: "the job's account", Inherits: google.SettingsOf(p.Target.Options).InheritedRoles, BucketRoles: b.Store.RolesOf}
			return b.Project.CheckAccount(ctx, a, accountPermissions(p)...)
		},
	)
	g.Unverified = len(doubts) > 0 && doubts.Err() == nil
	p.Target.Options = g.Into(p.Target.Options)

	request, problems := b.Draft(p, k)
	toEnd, toMake := permissions(p)
	checks := []func() problem.List{
		func() problem.List {
			_, err := b.compute().Instances.List(b.Project.ID, b.Zone).MaxResults(1).Context(ctx).Do()
			return google.Required(err, b.Project.ID, "Compute Engine in "+b.Zone)
		},
		func() problem.List { return b.Project.CheckCaller(ctx, slices.Concat(toEnd, toMake)...) },
		func() problem.List { return b.checkVMs(ctx, p) },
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
	return request, slices.Concat(secrets, problems, doubts, google.Together(checks...))
}

// bootImages lists those that a request names.
func bootImages(r backend.Request) (images []string) {
	orders, _ := ordersOf(r) // Draft has just written them
	for _, o := range orders {
		if o.vm != nil {
			images = append(images, o.vm.Disks[0].InitializeParams.SourceImage)
		}
	}
	slices.Sort(images)
	return slices.Compact(images)
}

// checkVMs checks that the zone has each machine type and GPU, and the region the quota for them.
func (b *Backend) checkVMs(ctx context.Context, p *plan.Plan) (problems problem.List) {
	offered := func(what string, err error) {
		if google.IsMissing(err) {
			problems.Add(problem.Errorf(problem.CloudRequestInvalid, "the zone %s has no %s", b.Zone, what).
				WithFix("ask for other resources, or give the target another zone; `gcloud compute accelerator-types list` and `machine-types list` show what each has"))
		}
	}
	needed, spotNeeded := map[string]int{}, map[string]int{}
	if !google.SettingsOf(p.Target.Options).InternalOnly {
		needed["IN_USE_ADDRESSES"] = len(p.Machines())
		if hasKeeper(p) {
			needed["IN_USE_ADDRESSES"]++
		}
	}
	for _, role := range p.Roles {
		t, err := machine.Fit(role.Resources, machine.Compute)
		if err != nil || role.Resources.TPU != "" {
			continue
		}
		_, err = b.compute().MachineTypes.Get(b.Project.ID, b.Zone, t.Name).Context(ctx).Do()
		if offered(t.Name, err); t.GPU.Attached {
			_, err = b.compute().AcceleratorTypes.Get(b.Project.ID, b.Zone, t.GPU.Compute).Context(ctx).Do()
			offered(t.GPU.Name, err)
		}
		role.Nodes *= p.Workers()
		into := needed
		if role.Resources.Spot {
			into = spotNeeded
		}
		if t.GPUs > 0 {
			into["NVIDIA_"+strings.ToUpper(t.GPU.Quota)+"_GPUS"] += role.Nodes * t.GPUs
			needed[allGPUs] += role.Nodes * t.GPUs
		}
		if slowByDefault().MatchString(t.Name) { // a balanced disk counts as an SSD
			needed["SSD_TOTAL_GB"] += role.Nodes * int(machine.Disk(role.Resources))
		}
		if !role.Resources.Spot && (!t.HasGPUs() || t.GPU.Attached) { // the others may have a quota of their own in its place
			needed[allCPUs] += role.Nodes * t.CPUs
		}
		if series, _, _ := strings.Cut(t.Name, "-"); series == "n1" || series == "e2" {
			into["CPUS"] += role.Nodes * t.CPUs
		} else if !t.HasGPUs() {
			into[strings.ToUpper(series)+"_CPUS"] += role.Nodes * t.CPUs
		}
	}
	if len(needed)+len(spotNeeded) == 0 {
		return problems
	}
	region, err := b.compute().Regions.Get(b.Project.ID, google.SettingsOf(p.Target.Options).Region).Context(ctx).Do()
	if err != nil {
		return append(problems, google.Unchecked(err, b.Project.ID, "the quota")...)
	}
	if needed[allGPUs]+needed[allCPUs] > 0 { // a new project has no GPUs, and few CPUs
		project, err := b.compute().Projects.Get(b.Project.ID).Context(ctx).Do()
		if problems.Add(google.Unchecked(err, b.Project.ID, "the project's own quotas")...); err == nil {
			region.Quotas = append(region.Quotas, slices.DeleteFunc(project.Quotas, func(q *compute.Quota) bool { return q.Metric != allGPUs && q.Metric != allCPUs })...)
		}
	}
	limits, free := map[string]float64{}, map[string]float64{}
	for _, quota := range region.Quotas {
		limits[quota.Metric], free[quota.Metric] = quota.Limit, quota.Limit-quota.Usage
	}
	for metric, count := range spotNeeded { // with no quota of their own, Spot VMs use the ordinary one
		if own := "PREEMPTIBLE_" + metric; limits[own] > 0 {
			metric = own
		}
		needed[metric] += count
	}
	for _, metric := range slices.Sorted(maps.Keys(needed)) {
		if left, known := free[metric]; known && left < float64(needed[metric]) {
			problems.Add(problem.Errorf(problem.CloudQuota, "the job needs %d of the quota %s in %s, and %g of %g are free", needed[metric], metric, region.Name, left, limits[metric]).
				WithFix("%s", google.RaiseQuota(b.Project.ID)))
		}
	}
	return problems
}

func (b *Backend) checkTPUs(ctx context.Context, p *plan.Plan) (problems problem.List) {
	var types, versions []string
	err := b.tpus().AcceleratorTypes.List(b.parent()).Pages(ctx, func(page *tpu.ListAcceleratorTypesResponse) error {
		for _, t := range page.AcceleratorTypes {
			types = append(types, "tpu-"+t.Type)
		}
		return nil
	})
	if err != nil {
		return google.Required(err, b.Project.ID, "the TPU API in "+b.Zone)
	}
	err = b.tpus().RuntimeVersions.List(b.parent()).Pages(ctx, func(page *tpu.ListRuntimeVersionsResponse) error {
		for _, v := range page.RuntimeVersions {
			versions = append(versions, v.Version)
		}
		return nil
	})
	// By length first, so that the small slices of every generation are among those shown.
	slices.SortFunc(types, func(a, b string) int {
		return cmp.Or(cmp.Compare(len(a)-strings.LastIndex(a, "-"), len(b)-strings.LastIndex(b, "-")), cmp.Compare(a, b))
	})
	for _, role := range p.Roles {
		switch r := role.Resources; {
		case r.TPU == "":
		case !slices.Contains(types, "tpu-"+r.TPU):
			problems.Add(problem.Errorf(problem.CloudRequestInvalid, "the zone %s has no tpu-%s", b.Zone, r.TPU).
				WithFix("it offers %s; or give the target another zone", cmp.Or(text.Some(types, 20), "no TPUs")))
		case err == nil && !slices.Contains(versions, runtimeOf(p, r)):
			problems.Add(problem.Errorf(problem.CloudRequestInvalid, "the zone %s has no TPU runtime version %s", b.Zone, runtimeOf(p, r)).
				WithFix("set runtime_version to one of %s", text.Some(versions, 20)))
		}
	}
	return append(problems, google.Unchecked(err, b.Project.ID, "the TPU's runtime version")...)
}
