package client

import (
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
)

// checkResources says what a plan asks for that its kind of target does not have.
func checkResources(p *plan.Plan) problem.List {
	var problems problem.List
	traits := p.Target.Traits
	for _, role := range p.Roles {
		r := role.Resources
		if r.TPU == "" && r.TPUHosts == 0 && r.Runtime == "" {
			continue
		}
		switch {
		case r.TPU == "":
			problems.Add(problem.Warnf(problem.BadValue,
				"tpu_hosts and runtime_version are for TPUs, and %s has none", role.Name).
				WithFix("remove them, or add `accelerators: tpu-v5litepod-4`"))
		case traits.HasTPUs && (r.InstanceType != "" || r.Disk > 0 || r.BootImage != ""):
			problems.Add(problem.Warnf(problem.BadValue,
				"a TPU comes with its machine, so instance_type, disk_size and boot_image do not apply to %s", role.Name).
				WithFix("set them on the other roles only"))
		case !traits.MayEvict:
			problems.Add(problem.Warnf(problem.GPUNotVisible,
				"the job asks for tpu-%s, and will run on %s without", r.TPU, p.Target.Name).
				WithFix("to use TPUs, pick a gce target with --on"))
		case !traits.HasTPUs:
			problems.Add(problem.Errorf(problem.BadValue,
				"the job asks for tpu-%s, and sortie gets TPUs only from a gce target", r.TPU).
				WithFix("add one with `sortie target add tpus --kind gce --project P --zone Z`"))
		}
	}
	return problems
}

// unusedResourceNotes names the resources that mean nothing on a plan's target.
// They are no problem, so that one job file serves everywhere.
func unusedResourceNotes(p *plan.Plan) []string {
	makesMachines := p.Target.Traits.PlatformStartsNodes
	picksBootImage := makesMachines && !p.Target.Traits.PlatformRunsImage

	var unused []string
	for _, role := range p.Roles {
		r := role.Resources
		if r.Spot && !makesMachines {
			unused = append(unused, "use_spot")
		}
		if r.InstanceType != "" && !makesMachines {
			unused = append(unused, "instance_type")
		}
		if r.Disk != 0 && !makesMachines {
			unused = append(unused, "disk_size")
		}
		if r.BootImage != "" && !picksBootImage {
			unused = append(unused, "boot_image")
		}
	}
	if p.Limits.Queue != 0 && !makesMachines {
		unused = append(unused, "limits.queue")
	}
	if !kindOf(p.Target).HasKey("sbatch_options") {
		unused = append(unused, slurmSettings(p)...)
	}
	if unused == nil {
		return nil
	}

	slices.Sort(unused)
	return []string{"not used on " + p.Target.Name + ": " + strings.Join(slices.Compact(unused), ", ")}
}

// slurmSettings names those that a plan has.
func slurmSettings(p *plan.Plan) []string {
	var names []string
	for _, role := range p.Roles {
		if role.Resources.Constraint != "" {
			names = append(names, "constraint")
		}
		if role.Resources.Exclude != "" {
			names = append(names, "exclude")
		}
		if role.Resources.Reservation != "" {
			names = append(names, "reservation")
		}
	}
	if len(p.SbatchOptions) > 0 {
		names = append(names, "sbatch_options")
	}
	return names
}
