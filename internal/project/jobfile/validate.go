package jobfile

import (
	"slices"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
)

const maxProcesses = 100_000

// validate finds what is wrong with a plan as a whole, whether a file or a flag made it so.
func validate(p *plan.Plan) (problems problem.List) {
	processes := 0
	for i := range p.Roles {
		problems.Add(validateRole(p, &p.Roles[i])...)
		problems.Add(validateNeeds(&p.Roles[i])...)
		processes += p.Roles[i].Hosts() * p.Roles[i].ProcsPerNode
	}
	if processes > maxProcesses {
		problems.Add(problem.Errorf(problem.BadRoles,
			"the job has %d processes, over the limit of %d", processes, maxProcesses).
			WithFix("lower num_nodes or procs_per_node"))
	}
	problems.Add(validateNames(p)...)
	if p.Resume != nil {
		problems.Add(validateResume(p)...)
	}
	return problems
}

func validateResume(p *plan.Plan) (problems problem.List) {
	r := p.Resume
	switch {
	case p.Time > 0 && r.Grace >= p.Time:
		problems.Add(problem.Errorf(problem.BadValue,
			"resume.grace, %s, is not shorter than the time limit, %s", units.Duration(r.Grace), units.Duration(p.Time)).
			WithFix("make the grace just long enough to write a checkpoint, or raise the time"))
	case r.Grace > 0 && r.Signal == "":
		problems.Add(problem.Warnf(problem.BadValue,
			"resume.grace is the time after resume.signal, and no signal is named").
			WithFix("add `signal: USR1`, and catch it in the script"))
	}
	return problems
}

func validateRole(p *plan.Plan, r *plan.Role) (problems problem.List) {
	first := &p.Roles[0]
	switch {
	case r.Primary && r != first:
		problems.Add(problem.Errorf(problem.BadRoles, "both %s and %s are primary", first.Name, r.Name).
			WithFix("keep `primary: true` on the one role whose end ends the run"))
	case r.Framework == plan.Ray && (!first.Primary || first.Framework != plan.Ray):
		problems.Add(problem.Errorf(problem.BadRoles, "the Ray cluster has no head").
			WithFix("set `primary: true` on the Ray role that runs the driver"))
	}

	isRayWorker := r.Framework == plan.Ray && !r.Primary
	lacksCommand := r.Command.IsZero() && !isRayWorker
	switch {
	case lacksCommand && r.Name == defaultRole && len(p.Roles) == 1:
		problems.Add(problem.Errorf(problem.NoCommand, "there is nothing to run").
			WithFix("give a command, as in `sortie run -- python train.py`, or `run:` in sortie.yaml"))
	case lacksCommand:
		problems.Add(problem.Errorf(problem.NoCommand, "the role %s has no command", r.Name).
			WithFix("add `run:` to it"))
	}

	if p.Sweep != nil && p.Sweep.Args != plan.NoArgs && !getsTrialValues(r.Command) {
		problems.Add(problem.Warnf(problem.SweepValues,
			"a trial's values may miss the program, since the script of %s is more than one plain command", r.Name).
			WithFix(`write "$@" where they belong; if the program reads $SORTIE_PARAM_<NAME>, set sweep.args to none`))
	}
	if r.TaskType != "" && r.Framework != plan.TensorFlow {
		problems.Add(problem.Warnf(problem.BadRoles, "the role %s has a task_type, which only TensorFlow reads", r.Name).
			WithFix("add `framework: tensorflow`"))
	}
	return problems
}

// getsTrialValues reports whether a trial's values are sure to reach the program that a command runs.
func getsTrialValues(c plan.Command) bool {
	if c.Script == "" || c.TakesOwnValues() {
		return true
	}
	return c.IsOneLine() && isSimple(string(c.Script))
}

// validateNames makes sure that each role and service has variables and logs of its own.
func validateNames(p *plan.Plan) (problems problem.List) {
	owners := map[string]string{}
	if slices.ContainsFunc(p.Roles, func(r plan.Role) bool { return r.Framework == plan.Ray }) {
		owners[plan.Variable(plan.Ray, "ADDR")] = "Ray's own daemons"
	}
	if p.NeedsSupplies() {
		owners[plan.Variable(plan.Builder.Role, "ADDR")] = "the log of builds"
	}

	claim := func(name, what string) {
		variable := plan.Variable(name, "ADDR")
		if other, taken := owners[variable]; taken {
			problems.Add(problem.Errorf(problem.BadRoles, "%s and %s collide: both would be %s", other, what, variable).
				WithFix("rename one of them"))
		}
		owners[variable] = what
	}
	for _, r := range p.Roles {
		claim(r.Name, "the role "+r.Name)
		for _, s := range r.Services {
			claim(s.Name, "the service "+s.Name)
		}
	}
	return problems
}
