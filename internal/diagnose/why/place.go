package why

import (
	"github.com/sortie/sortie/internal/diagnose"
	"github.com/sortie/sortie/internal/plan"
)

// weighPlace mends advice that was written for a compute node, if the failure happened somewhere else.
func (c Case) weighPlace(d *diagnose.Diagnosis) {
	traits := c.Plan.Target.Traits
	isInBuild := c.View.Cause != nil && c.View.Cause.Role == plan.Builder.Role
	isBeforeQueue := isInBuild && c.Plan.BuildsAhead()
	isOnLoginNode := isBeforeQueue && traits.MayEvict
	const reach = "check the address in that line and the machine's connection; if it needs a proxy, set `https_proxy` under the target's `envs`"

	switch {
	case d.Cause == "no-network" && isOnLoginNode:
		d.Summary = "the build, on the login node, could not reach a server"
		d.Fix = reach
	case d.Cause == "no-network" && (!traits.MayEvict || traits.MachinePerNode):
		d.Summary = "the job's machine could not reach a server"
		d.Fix = reach
	case d.Cause == "no-network" && isInBuild:
		d.Summary = "the build ran on a compute node, and could not reach a server from there"
		d.Fix = "take `build: job` off the target, so that the login node builds, or set the site's `https_proxy` under the target's `envs`"
	case d.Cause == "host-oom" && isBeforeQueue:
		d.Summary = "the build ran out of memory, before the job had any of its own"
		d.Fix = "compile fewer files at once with `envs: {MAX_JOBS: 2}`, or choose a version that has a wheel"
		if isOnLoginNode {
			d.Fix += "; `build: job` on the target builds with the job's memory"
		}
	case d.Cause == "gpu-not-visible" && isOnLoginNode:
		d.Summary = "the build wants a GPU, and the login node has none"
		d.Fix = "name the GPU's architecture, as in `envs: {TORCH_CUDA_ARCH_LIST: \"8.0\"}`, or set `build: job` on the target"
	}
}
