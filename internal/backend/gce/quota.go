package gce

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/cloud/google/api"
	"github.com/sortie/sortie/internal/cloud/google/machine"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
)

// These quotas are the project's, and the others a region's. A new project has no GPUs, and few CPUs.
const (
	allGPUs = "GPUS_ALL_REGIONS"
	allCPUs = "CPUS_ALL_REGIONS"
)

// A demand is how much of each quota a run takes, by metric.
type demand struct {
	ordinary map[string]int
	// spot is what Spot VMs take, which may have quotas of their own.
	spot map[string]int
}

func demandOf(p *plan.Plan) demand {
	d := demand{ordinary: map[string]int{}, spot: map[string]int{}}
	if !settingsOf(p).InternalOnly {
		addresses := len(p.Machines())
		if hasKeeper(p) {
			addresses++
		}
		d.ordinary["IN_USE_ADDRESSES"] = addresses
	}
	for _, role := range p.Roles {
		if t, ok := vmTypeOf(role); ok {
			d.addVMs(role.Nodes*p.Workers(), t, role.Resources)
		}
	}
	return d
}

func (d demand) addVMs(count int, t machine.Type, r plan.Resources) {
	regional := d.ordinary
	if r.Spot {
		regional = d.spot
	}

	if t.GPUs > 0 {
		regional["NVIDIA_"+strings.ToUpper(t.GPU.Quota)+"_GPUS"] += count * t.GPUs
		d.ordinary[allGPUs] += count * t.GPUs
	}
	if slowByDefault().MatchString(t.Name) { // It gets a balanced disk, which counts as an SSD.
		d.ordinary["SSD_TOTAL_GB"] += count * int(machine.Disk(r))
	}

	if !r.Spot && (!t.HasGPUs() || t.GPU.Attached) { // The others may have a quota of their own in its place.
		d.ordinary[allCPUs] += count * t.CPUs
	}
	if t.HasGeneralCPUs() {
		regional["CPUS"] += count * t.CPUs
	} else if !t.HasGPUs() {
		regional[strings.ToUpper(t.Series())+"_CPUS"] += count * t.CPUs
	}
}

// against returns the demand on each of a project's quotas. Spot VMs with no quota of their own use the ordinary one.
func (d demand) against(quotas map[string]api.Quota) map[string]int {
	needed := maps.Clone(d.ordinary)
	for metric, count := range d.spot {
		if own := "PREEMPTIBLE_" + metric; quotas[own].Limit > 0 {
			metric = own
		}
		needed[metric] += count
	}
	return needed
}

// checkQuotas checks that enough of each quota is free for the run's VMs.
func (b *Backend) checkQuotas(ctx context.Context, p *plan.Plan) problem.List {
	d := demandOf(p)
	if len(d.ordinary)+len(d.spot) == 0 {
		return nil
	}
	region, err := b.Project.API.GetRegion(ctx, b.Project.ID, settingsOf(p).Region)
	if err != nil {
		return google.Unchecked(err, b.Project.ID, "the quota")
	}
	quotas := map[string]api.Quota{}
	for _, quota := range region.Quotas {
		quotas[quota.Metric] = quota
	}

	var problems problem.List
	if d.ordinary[allGPUs]+d.ordinary[allCPUs] > 0 {
		problems = google.Unchecked(b.addProjectQuotas(ctx, quotas), b.Project.ID, "the project's own quotas")
	}

	needed := d.against(quotas)
	for _, metric := range slices.Sorted(maps.Keys(needed)) {
		quota, isKnown := quotas[metric]
		free := quota.Limit - quota.Usage
		if isKnown && free < float64(needed[metric]) {
			short := problem.Errorf(problem.CloudQuota, "the job needs %d of the quota %s in %s, and %g of %g are free",
				needed[metric], metric, region.Name, free, quota.Limit)
			problems.Add(short.WithFix("%s", google.RaiseQuota(b.Project.ID)))
		}
	}
	return problems
}

func (b *Backend) addProjectQuotas(ctx context.Context, quotas map[string]api.Quota) error {
	project, err := b.Project.API.GetComputeProject(ctx, b.Project.ID)
	if err != nil {
		return err
	}
	for _, quota := range project.Quotas {
		if quota.Metric == allGPUs || quota.Metric == allCPUs {
			quotas[quota.Metric] = quota
		}
	}
	return nil
}
