package slurm

import (
	"slices"
	"strconv"
	"strings"

	"github.com/sortie/sortie/internal/env/gpu"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
)

// This file finds the sbatch_options that contradict the job.
// Slurm would take them, and give the job something other than what it asked for.

// reservedOptions are those that one run may not give, each with what to do instead.
var reservedOptions = map[string]string{
	"job-name": "name the run with --name",
	"output":   "remove it; `sortie logs` has what the job prints",
	"error":    "remove it; `sortie logs` has what the job prints",
	"chdir":    "remove it, and change the folder in the job's command",
}

// sizeTopics are those on which a target may overrule its jobs.
var sizeTopics = []string{"time", "mem", "cpus-per-task"}

// checkGivenOptions finds what is wrong with the options of a plan's target and of its job.
func checkGivenOptions(p *plan.Plan, components []component) problem.List {
	ofTarget, problems := parseOptions(fromTarget, optionsOf(p.Target).SbatchOptions)
	ofJob, faults := parseOptions(fromJob, p.SbatchOptions)
	problems.Add(faults...)

	for _, given := range ofJob {
		if fix, isReserved := reservedOptions[given.name]; isReserved {
			problems.Add(invalid("%s has --%s, which is sortie's own to set", fromJob, given.name).WithFix("%s", fix))
		}
	}
	for _, role := range p.Roles {
		problems.Add(checkReplacements(statedOptions(p, role.Resources), ofTarget, ofJob)...)
	}
	for _, comp := range components {
		problems.Add(comp.checkCounts(fromTarget, ofTarget)...)
		problems.Add(comp.checkCounts(fromJob, ofJob)...)
	}
	problems.Add(checkUncountedGPUs(p, ofJob)...)
	return append(problems, checkIdleNodes(p, ofJob)...)
}

// checkUncountedGPUs refuses the options that would get a job more GPUs than its target's limit counts for it.
func checkUncountedGPUs(p *plan.Plan, ofJob givenOptions) problem.List {
	if p.Target.Limits.GPUs == nil {
		return nil
	}
	hasRoleWithNone := slices.ContainsFunc(p.Roles, func(r plan.Role) bool { return r.Resources.GPUs == 0 })
	var problems problem.List
	for _, given := range ofJob {
		addsGPUs := asksForGPUs(given) && hasRoleWithNone || given.name == "gpus-per-socket"
		addsNodes := given.name == "nodes" && p.WantsGPUs() && given.value != strconv.Itoa(len(p.Nodes()))
		if addsGPUs || addsNodes {
			problems.Add(problem.Errorf(problem.LargerThanLimit,
				"%s has %s, so its GPUs cannot be counted against the limit on %s", fromJob, given.option, p.Target.Name).
				WithFix("ask with --gpus and --num-nodes instead"))
		}
	}
	return problems
}

// statedOptions returns what the job itself says of a role, apart from its numbers of nodes and GPUs.
func statedOptions(p *plan.Plan, r plan.Resources) []option {
	stated := slices.Concat(placeOptions(r), sizeOptions(r))
	if p.Time > 0 {
		stated = append(stated, option{"time", formatTime(p.Time)})
	}
	if p.MayRepeat() {
		stated = append(stated, option{name: "requeue"})
	}
	return stated
}

// checkReplacements refuses a job that says one thing in two ways, and warns if its target overrules it.
func checkReplacements(stated []option, ofTarget, ofJob givenOptions) problem.List {
	var problems problem.List
	for _, own := range stated {
		replaces := func(given givenOption) bool {
			return !given.isRemoval && given.topic() == own.topic() && given.option != own
		}
		if i := slices.IndexFunc(ofJob, replaces); i >= 0 {
			problems.Add(invalid("%s has %s, and the job asks for %s", fromJob, ofJob[i].option, own).
				WithFix("remove one of the two"))
		}
		if i := slices.IndexFunc(ofTarget, replaces); i >= 0 && slices.Contains(sizeTopics, own.topic()) {
			problems.Add(invalid("%s has %s, which replaces the job's %s", fromTarget, ofTarget[i].option, own).
				WithFix("remove it there, if the job should decide").AsWarning())
		}
	}
	return problems
}

// checkCounts refuses options that would give a component other nodes or GPUs than it needs.
func (comp component) checkCounts(source string, options givenOptions) problem.List {
	var problems problem.List
	machines := len(comp.machines)
	for _, given := range options {
		least, _, _ := strings.Cut(given.value, "-")
		changesNodes := given.name == "nodes" && atoi(least) != machines
		// Slurm lowers the number of nodes to that of the tasks.
		hasTooFewTasks := given.name == "ntasks" && !given.isRemoval && atoi(given.value) < machines
		if machines > 1 && (changesNodes || hasTooFewTasks) {
			problems.Add(invalid("%s has %s, and the job needs %s", source, given.option, text.Count(machines, "node")).
				WithFix("remove it; sortie always gives the number of nodes, " +
					"and that of tasks if the target has `task_request: per-node`"))
		}

		if comp.shape.GPUs > 0 && asksForGPUs(given) && !comp.hasSameGPUs(given.option, options) {
			asked := describeShape(plan.Resources{GPUs: comp.shape.GPUs, GPUType: comp.shape.GPUType})
			problems.Add(invalid("%s has %s, and the job asks for %s on each node", source, given.option, asked).
				WithFix("remove it; the target's `gpu_request` and `gpu_type` say how the site wants to be asked"))
		}
	}
	return problems
}

func asksForGPUs(given givenOption) bool {
	return !given.isRemoval && (given.topic() == "gpus" || given.name == "gpus-per-task")
}

// hasSameGPUs reports whether an option, which stands among others, asks for just the component's GPUs.
func (comp component) hasSameGPUs(o option, others givenOptions) bool {
	gres := o.value
	if o.name != "gres" {
		gres = "gpu:" + strings.ReplaceAll(o.value, ",", ",gpu:")
	}

	count := 0
	for name, number := range parseGres(gres) {
		if !gpu.IsType(name, comp.shape.GPUType) {
			return false
		}
		count += number
	}
	switch o.name {
	case "gpus":
		return count == comp.shape.GPUs*len(comp.machines)
	case "gpus-per-task":
		return count*max(1, atoi(others.value("ntasks-per-node"))) == comp.shape.GPUs
	}
	return count == comp.shape.GPUs
}

// checkIdleNodes refuses more nodes for a job of one, unless its command is meant to start tasks on them.
func checkIdleNodes(p *plan.Plan, ofJob givenOptions) problem.List {
	nodes := ofJob.value("nodes")
	if nodes == "" || nodes == "1" || len(p.Nodes()) > 1 || p.Roles[0].Framework == plan.NoFramework {
		return nil
	}
	return problem.List{
		invalid("%s has --nodes=%s, and the job runs on 1 node", fromJob, nodes).
			WithFix("use --num-nodes; or set `framework: none`, if the command starts its own tasks with srun"),
	}
}
