package preflight

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/project/files"
	"github.com/sortie/sortie/internal/runner/rendezvous"
)

// InferFrameworks fills in what a job leaves unsaid, and its code shows: each role's framework, who starts
// its processes, and how a sweep's values are written. It returns notes that say so.
// tree is nil for a rerun, which keeps what was found for the earlier run.
func InferFrameworks(p *plan.Plan, tree *files.Tree) (notes []string) {
	for i := range p.Roles {
		for _, note := range parseRole(&p.Roles[i]).infer(p, tree) {
			if !slices.Contains(notes, note) {
				notes = append(notes, note)
			}
		}
	}
	if p.Sweep != nil && tree != nil {
		notes = append(notes, inferArguments(p, tree)...)
	}
	return notes
}

func (r role) infer(p *plan.Plan, tree *files.Tree) (notes []string) {
	if r.Framework == plan.NoFramework {
		return nil
	}
	if launches := r.run.launches(tree); launches != nil {
		return r.inferFromLaunchers(launches, tree)
	}

	asked := r.ProcsPerNode
	programs := r.run.programs(tree)
	notes = r.inferLightning(p, tree, programs)
	if r.leavesGPUsIdle(programs) && slices.ContainsFunc(programs, program.joinsRanks) && r.mayRepeatCommand(tree) {
		r.Launch = plan.LaunchPerGPU
	}

	if r.Launch == plan.LaunchPerGPU {
		r.ProcsPerNode = max(1, r.Resources.GPUs)
	}
	if r.ProcsPerNode > 1 && (r.ProcsPerNode != asked || r.Launch == plan.LaunchPerGPU) {
		const format = "each node runs the command %d times, once for each device; `procs_per_node` changes that"
		notes = append(notes, fmt.Sprintf(format, r.ProcsPerNode))
	}
	return notes
}

// inferFromLaunchers gives `framework: torch` to a role that names none, since its nodes would otherwise train apart.
func (r role) inferFromLaunchers(launches []launch, tree *files.Tree) (notes []string) {
	if r.Launch == plan.LaunchPerGPU { // A rerun has been given a launcher.
		r.ProcsPerNode = 1
		r.Launch = ""
	}
	if r.ProcsPerNode == 1 && !r.handlesSlurmRanks(tree) {
		r.Launch = plan.LaunchOwn
	}

	// Flags that keep a launcher to its own node are the job's way of saying otherwise.
	if r.Framework != "" && r.Framework != plan.Lightning || slices.ContainsFunc(launches, launch.standsAlone) {
		return nil
	}
	r.Framework = plan.Torch
	return []string{"the framework is torch, since the command starts " + launches[0].launcher}
}

// handlesSlurmRanks reports whether the role's shell code uses Slurm's ranks, as in --node-rank $SLURM_PROCID.
func (r role) handlesSlurmRanks(tree *files.Tree) bool {
	whole := r.run.withCalled(tree, 0)
	return slices.ContainsFunc(rendezvous.TaskVariables, func(name string) bool {
		return slices.Contains(whole.reads, name) || slices.Contains(whole.sets, name)
	})
}

// repeatable are the commands, besides the harmless ones, that each of a node's processes may run for itself.
var repeatable = strings.Fields("cd source . module ml conda unset ulimit tee")

// mayRepeatCommand reports whether the role's command does nothing that must be done once, besides running one program.
func (r role) mayRepeatCommand(tree *files.Tree) bool {
	others := 0
	for _, c := range r.run.withCalled(tree, 0).calls {
		if c.name() == "srun" {
			return false
		}
		if !slices.Contains(harmless, c.name()) && !slices.Contains(repeatable, c.name()) {
			others++
		}
	}
	return others == 1 && !r.handlesSlurmRanks(tree)
}

// leavesGPUsIdle reports whether a role of PyTorch's has several GPUs for one process that seems to use one.
func (r role) leavesGPUsIdle(programs []program) bool {
	return r.Framework == plan.Torch && r.Launch == "" && r.ProcsPerNode == 1 && r.Resources.GPUs > 1 &&
		programs != nil && !slices.ContainsFunc(programs, program.spreadsItself)
}

// joinsRanks reports whether a program is written to be one of several ranks.
func (p program) joinsRanks() bool {
	return p.mentions("init_process_group", "init_device_mesh", "Accelerator(", "TrainingArguments") || p.usesLightning()
}

// spreadsItself reports whether one process of a program may use several GPUs, or start others that do.
func (p program) spreadsItself() bool {
	return p.mentions("spawn(", "start_processes(", "Process(", "launch(", "_launcher(",
		"nn.DataParallel", "device_map", "tensor_parallel_size", "cuda:1")
}

// reviewRanks warns of a role whose processes will not use what it has asked for.
func (r role) reviewRanks(p *plan.Plan, tree *files.Tree) problem.List {
	switch {
	case r.Framework == plan.Lightning:
		return r.reviewLightning(p, r.run.programs(tree))
	case r.Framework != plan.Torch || r.run.launches(tree) != nil || !r.leavesGPUsIdle(r.run.programs(tree)):
		return nil
	}
	return problem.List{problem.Warnf(problem.BadRoles,
		"%s has %d GPUs on each node and one process, which may use only one of them", r.Name, r.Resources.GPUs).
		WithFix("set `procs_per_node: %d`, or start the script with torchrun; if one process is what you want, "+
			"set `procs_per_node: 1`", r.Resources.GPUs)}
}
