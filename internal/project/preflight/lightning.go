package preflight

import (
	"slices"
	"strconv"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/project/files"
)

// Lightning runs in one of two ways. Left alone, it starts a process for each device, and so is right for any
// number of them. Told that it is a task of Slurm's, it starts none, and only then saves when it is signalled.
// So sortie starts its processes where it must for the sake of `resume`, or where there is only one.

// lightningSignal is the one on which a Trainer saves.
const lightningSignal = "USR1"

// inferLightning gives `framework: lightning` to a role that runs it, and settles who starts its processes.
func (r role) inferLightning(p *plan.Plan, tree *files.Tree, programs []program) (notes []string) {
	var trainer program
	if at := slices.IndexFunc(programs, program.usesLightning); at >= 0 {
		trainer = programs[at]
	}
	// A job that names the framework may reach its Trainer through a package, where no check can see it.
	saves := p.Resume != nil && (trainer.sources == nil || trainer.resumesBySignal())

	if trainer.sources != nil && r.mayBecomeLightning(p, trainer, saves) {
		r.Framework = plan.Lightning
		notes = append(notes, "the framework is lightning, since the script uses it")
	}
	if r.Framework != plan.Lightning {
		return notes
	}
	if tree != nil || r.Launch == "" {
		r.chooseLaunch(trainer.devices(), saves, tree)
	}

	if saves && r.Launch != plan.LaunchOwn && p.Resume.Signal == "" {
		resume := *p.Resume // Other copies of the plan share it.
		resume.Signal = lightningSignal
		p.Resume = &resume
		notes = append(notes, "the resume signal is "+lightningSignal+", on which Lightning saves")
	}
	return notes
}

// chooseLaunch settles who starts Lightning's processes. devices is 0 if their number is not known.
func (r role) chooseLaunch(devices int, saves bool, tree *files.Tree) {
	mayAddProcesses := saves && r.Launch != plan.LaunchGiven && r.mayRepeatCommand(tree)
	switch {
	case r.ProcsPerNode > 1, devices == 1:
		r.Launch = plan.LaunchGiven
	case mayAddProcesses && devices > 1:
		r.ProcsPerNode = devices
		r.Launch = plan.LaunchGiven
	case mayAddProcesses:
		r.Launch = plan.LaunchPerGPU
	case saves && devices == 0 && r.Resources.GPUs <= 1:
		r.Launch = plan.LaunchGiven
	default:
		r.Launch = plan.LaunchOwn
	}
}

// mayBecomeLightning reports whether a role that runs a Trainer is better off with that framework than with its own.
func (r role) mayBecomeLightning(p *plan.Plan, trainer program, saves bool) bool {
	// Under the job's own srun it has all that it needs, and other roles may only share its modules.
	if trainer.name() == "srun" || !p.Decides(r.Role) {
		return false
	}
	if r.Framework == plan.Torch { // It would train, but not save.
		return saves && len(p.Roles) == 1
	}
	return r.Framework == ""
}

// usesLightning reports whether Lightning looks after a program's processes.
func (p program) usesLightning() bool {
	drives := func(source string) bool {
		return containsAny(source, "Trainer", "LightningCLI", "Fabric") &&
			importsAny(source, "lightning", "pytorch_lightning", "lightning_fabric")
	}
	return slices.ContainsFunc(p.sources, drives) && !p.mentions("init_process_group")
}

// resumesBySignal reports whether a program has a Trainer that would save on the signal, and then load what it saved.
// Fabric catches no signal, and a script that asks for its last checkpoint has seen to resuming itself.
func (p program) resumesBySignal() bool {
	return p.usesLightning() && p.mentions(".fit(", "LightningCLI") && !p.mentions(`ckpt_path="last"`, `ckpt_path='last'`)
}

// evaluatesWithoutCheckpoint reports whether a program leaves it to Lightning which weights it evaluates.
func (p program) evaluatesWithoutCheckpoint() bool {
	calls := p.argumentsOf("trainer.test", "trainer.validate", "trainer.predict")
	return slices.ContainsFunc(calls, func(arguments string) bool { return !containsAny(arguments, "ckpt_path", "**") })
}

var (
	devicesInCall     = text.Pattern(`\bdevices\s*=\s*([1-9]\d{0,2})\s*(,|$)`)
	devicesInCommand  = text.Pattern(`[-.]devices[= ]([1-9]\d{0,2}) `)
	configuresTrainer = []string{"LightningCLI", "instantiate(", "from_argparse_args"}
)

// devices returns how many devices the program uses on each node, or 0 unless it plainly says so.
func (p program) devices() int {
	if match := devicesInCommand().FindStringSubmatch(p.line()); match != nil {
		count, _ := strconv.Atoi(match[1]) // It is all digits.
		return count
	}
	if p.mentions(configuresTrainer...) {
		return 0
	}

	agreed := 0
	for _, arguments := range p.argumentsOf("Trainer", "Fabric") {
		match := devicesInCall().FindStringSubmatch(arguments)
		if match == nil {
			return 0
		}
		count, _ := strconv.Atoi(match[1]) // It is all digits.
		if agreed != 0 && count != agreed {
			return 0
		}
		agreed = count
	}
	return agreed
}

// keepsToOneNode reports whether a program makes its Trainers in plain sight, and gives none of them num_nodes.
func (p program) keepsToOneNode() bool {
	calls := p.argumentsOf("Trainer", "Fabric")
	return p.usesLightning() && calls != nil && !p.mentions(configuresTrainer...) &&
		!containsAny(strings.Join(calls, "\n"), "num_nodes", "**")
}

// reviewLightning warns of a Trainer that will not span the role's nodes, or will not resume as it should.
func (r role) reviewLightning(p *plan.Plan, programs []program) (problems problem.List) {
	if r.Nodes > 1 && slices.ContainsFunc(programs, program.keepsToOneNode) {
		problems.Add(problem.Warnf(problem.BadRoles,
			"the script does not give Lightning num_nodes, so its %d nodes will not train together", r.Nodes).
			WithFix(`pass num_nodes=int(os.environ["SORTIE_NUM_NODES"]); ` +
				"if separate trainings are what you want, set `framework: none`"))
	}

	switch {
	case p.Resume == nil || !slices.ContainsFunc(programs, program.resumesBySignal):
	case r.Launch == plan.LaunchOwn:
		problems.Add(problem.Warnf(problem.BadRoles,
			"Lightning will start its own processes, and then does not save at the time limit").
			WithFix("set `procs_per_node` to its number of devices, and move what must run once from `run` to `setup`"))
	case slices.ContainsFunc(programs, program.evaluatesWithoutCheckpoint):
		problems.Add(problem.Warnf(problem.BadValue,
			"once the run has resumed, Lightning's test, validate and predict load the weights from the last time limit").
			WithFix(`give each a ckpt_path, such as "best"`))
	}
	return problems
}
