package client

import (
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
)

// checkResources says what a plan asks for that its kind of target does not have.
func checkResources(p *plan.Plan) (problems problem.List) {
	for _, role := range p.Roles {
		r, traits := role.Resources, p.Target.Traits
		switch {
		case r.TPU == "" && r.TPUHosts == 0 && r.Runtime == "":
		case r.TPU == "":
			problems.Add(problem.Warnf(problem.BadValue, "tpu_hosts and runtime_version are for TPUs, and %s has none", role.Name).WithFix("remove them, or add `accelerators: tpu-v5litepod-4`"))
		case traits.HasTPUs && (r.InstanceType != "" || r.Disk > 0 || r.BootImage != ""):
			problems.Add(problem.Warnf(problem.BadValue, "a TPU comes with its machine, so instance_type, disk_size and boot_image do not apply to %s", role.Name).WithFix("set them on the other roles only"))
		case !traits.MayEvict:
			problems.Add(problem.Warnf(problem.GPUNotVisible, "the job asks for tpu-%s, and will run on %s without", r.TPU, p.Target.Name).WithFix("to use TPUs, pick a gce target with --on"))
		case !traits.HasTPUs:
			problems.Add(problem.Errorf(problem.BadValue, "the job asks for tpu-%s, and sortie gets TPUs only from a gce target", r.TPU).WithFix("add one with `sortie target add tpus --kind gce --project P --zone Z`"))
		}
	}
	return problems
}

// ignoredNotes names the resources that mean nothing on a plan's target, so that one job file serves everywhere.
func ignoredNotes(p *plan.Plan) []string {
	var ignored []string
	for _, role := range p.Roles {
		r, cloud := role.Resources, p.Target.Traits.MachinePerNode
		for key, applies := range map[string]bool{
			"use_spot": cloud || !r.Spot, "instance_type": cloud || r.InstanceType == "", "disk_size": cloud || r.Disk == 0,
			"boot_image": cloud && !p.Target.Traits.PlatformRunsImage || r.BootImage == "", "limits.queue": cloud || p.Limits.Queue == 0,
		} {
			if !applies {
				ignored = append(ignored, key)
			}
		}
	}
	if ignored == nil {
		return nil
	}
	return []string{"not used on " + p.Target.Name + ": " + strings.Join(slices.Compact(slices.Sorted(slices.Values(ignored))), ", ")}
}
