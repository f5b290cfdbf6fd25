package proc

import (
	"github.com/sortie/sortie/internal/env/gpu"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
)

// checkGPUs warns of each way in which a host's GPUs fall short of the plan. The job runs all the same.
func checkGPUs(p *plan.Plan, present []gpu.GPU) problem.List {
	wanted, gpuType := p.GPUDemand()
	usable := gpu.OfType(present, gpuType)
	host := p.Target.Name
	warn := func(format string, args ...any) problem.Problem {
		return problem.Warnf(problem.GPUNotVisible, format, args...)
	}

	if len(usable) == 0 {
		count := text.Count(wanted, "GPU")
		return problem.List{
			warn("the job asks for %s, and nvidia-smi finds none on %s; it will run without", count, host).
				WithFix("to use GPUs, pick another target with --on"),
		}
	}

	var problems problem.List
	if has := len(usable); has < wanted {
		problems.Add(warn("the job asks for %d GPUs, and %s has %d; its processes will share them", wanted, host, has).
			WithFix("ask for fewer, or pick another target with --on"))
	}
	if name := usable[0].Name; !gpu.IsType(name, gpuType) {
		problems.Add(warn("%s has no %s; the job will use its %s", host, gpuType, name).
			WithFix("leave the type out, or pick another target with --on"))
	}
	return problems
}
