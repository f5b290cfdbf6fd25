// Package preflight reads a job's commands for the mistakes that would otherwise
// show only after the wait in the queue.
package preflight

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/project/files"
	"github.com/sortie/sortie/internal/target"
)

// A role is a plan's role with its scripts parsed.
type role struct {
	*plan.Role
	steps []script
	run   script
	// tried is how many of the steps, from the first, a check may try.
	tried    int
	problems problem.List
}

func parseRole(r *plan.Role) role {
	parsed := role{Role: r}
	note := func(what string, err error) {
		if err != nil { // only a warning, since bash accepts a little that this parser does not
			parsed.problems.Add(problem.Warnf(problem.ShellSyntax, "%s is not valid shell: %v", what, err).WithFix("correct it at that line and column"))
		}
	}
	for i, source := range r.Setup.Steps {
		step, err := parseScript(source)
		note(fmt.Sprintf("setup step %d", i+1), err)
		if parsed.steps = append(parsed.steps, step); err == nil && parsed.tried == i && step.onlyActivates() {
			parsed.tried++
		}
	}
	var err error
	parsed.run, err = parseCommand(r.Command)
	note("the command", err)
	return parsed
}

var pythonName = text.Pattern(`^python[\d.]*$`)

// programs lists what to look up on the role's PATH.
func (r role) programs() []string {
	names := []string{"python", "python3"}
	if r.Framework == plan.Ray {
		names = append(names, "ray")
	}
	for _, c := range r.run.calls {
		if name := unwrap(c).name(); name != "" && !strings.Contains(name, "/") && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// Probes returns what a target must find out for Review.
func Probes(p *plan.Plan) []target.Probe {
	var probes []target.Probe
	for i := range p.Roles {
		r := parseRole(&p.Roles[i])
		setup := r.Setup
		if setup.Steps = setup.Steps[:r.tried]; r.Image != nil { // the rest is for inside the container
			setup = plan.Setup{Modules: setup.Modules}
		}
		probes = append(probes, target.Probe{Setup: setup, Programs: r.programs()})
	}
	return probes
}

// Review returns a plan's problems, and notes on which Python will run. tree is
// nil if the project is not at hand, and probed is empty if the target was not reached.
func Review(p *plan.Plan, tree *files.Tree, probed []target.Probed) (problems problem.List, notes []string) {
	for i := range p.Roles {
		r, found := parseRole(&p.Roles[i]), target.Probed{}
		if i < len(probed) {
			found = probed[i]
		}
		if r.Image != nil || r.Environment != (plan.Environment{}) { // its programs do not exist yet
			found.Paths = nil
		}
		if tree != nil {
			problems.Add(reviewEnvironment(tree, r.Environment)...)
		}
		problems.Add(r.reviewMounts(p, tree)...)
		problems.Add(r.reviewLaunchers(tree)...)
		problems.Add(r.reviewCredentials()...)
		problems.Add(r.problems...)
		problems.Add(r.reviewVariables(p, found)...)
		problems.Add(r.reviewCalls(p, tree, found)...)
		if note := r.pythonNote(found); note != "" && !slices.Contains(notes, note) {
			notes = append(notes, note)
		}
	}
	return problems, notes
}

func (r role) pythonNote(found target.Probed) string {
	switch {
	case r.Environment.HasPython():
		return "python is the environment's, which is built once and then shared"
	case r.Image != nil && found.Engine != "":
		return "programs are the image's, which " + found.Engine + " will run"
	}
	name := "python"
	if i := slices.IndexFunc(r.run.calls, func(c call) bool { return pythonName().MatchString(path.Base(unwrap(c).name())) }); i >= 0 {
		name = unwrap(r.run.calls[i]).name()
	} else if found.Paths[name] == "" {
		name = "python3"
	}
	switch location := found.Paths[name]; {
	case location == "":
		return ""
	case r.tried < len(r.steps):
		return fmt.Sprintf("%s is %s, unless the job's setup changes that", name, location)
	default:
		return fmt.Sprintf("%s is %s", name, location)
	}
}

var assignment = text.Pattern(`^\w+=`)

// harmless are the commands that make no files and leave the PATH and the folder alone.
var harmless = []string{"echo", "printf", "set", "sleep", "true", ":", "date", "hostname", "pwd", "ls", "nvidia-smi", "mkdir"}

// reviewCalls follows the setup and then the command. A missing file or program
// is an error only for as long as nothing earlier could have made it.
func (r role) reviewCalls(p *plan.Plan, tree *files.Tree, found target.Probed) (problems problem.List) {
	untouched, moved := true, false
	var sets []string
	if words := r.Command.Words; len(words) > 0 && assignment().MatchString(string(words[0])) {
		problems.Add(problem.Errorf(problem.CommandNotFound, "%s would be run as a program, since a list of words has no shell", words[0]).WithFix("pass it with --env, or under `envs`"))
	}
	for i, s := range append(slices.Clone(r.steps), r.run) {
		if sets = append(sets, s.sets...); i < r.tried {
			continue
		}
		isRun := i == len(r.steps)
		for _, c := range s.calls {
			c = unwrap(c)
			sure := untouched && c.always
			if tree != nil && !moved {
				problems.Add(reviewFiles(tree, c, sure)...)
				problems.Add(reviewArguments(tree, c)...)
			}
			if isRun && sure && !slices.Contains(s.sets, "PATH") && !slices.Contains(sets, c.name()+"()") {
				problems.Add(reviewProgram(p, c.name(), found, r.Command.Script != "")...)
			}
			moved = moved || c.name() == "cd" || c.name() == "pushd"
			untouched = untouched && !c.redirected && slices.Contains(harmless, c.name())
		}
		untouched = untouched && !slices.Contains(s.sets, "PATH")
	}
	if r.Framework == plan.Ray && r.tried == len(r.steps) {
		problems.Add(reviewProgram(p, "ray", found, false)...)
	}
	return problems
}

// builtins are the commands that a shell runs without looking at the PATH.
var builtins = strings.Fields(`. : [ alias bg bind break builtin caller cd command compgen complete continue declare dirs disown echo enable
	eval exec exit export false fc fg getopts hash help history jobs kill let local logout mapfile popd printf pushd pwd read readarray
	readonly return set shift shopt source suspend test times trap true type typeset ulimit umask unalias unset wait module ml conda`)

func reviewProgram(p *plan.Plan, name string, found target.Probed, inShell bool) problem.List {
	location, asked := found.Paths[name]
	_, isFunction := found.Variables["BASH_FUNC_"+name+"%%"]
	if !asked || location != "" || inShell && (isFunction || slices.Contains(builtins, name)) {
		return nil
	}
	missing := problem.Errorf(problem.CommandNotFound, "%s is not on the job's PATH on %s", name, p.Target.Name).
		WithFix("install it there, or activate the environment that has it in the target's or the job's `setup`; a file in the project is run as ./%s", name)
	if pythonName().MatchString(name) {
		missing.Fix = "activate an environment in the target's or the job's `setup`"
		if p.Target.Traits.IsLocal {
			missing.Fix = "activate your environment"
		}
		if other := cmp.Or(found.Paths["python3"], found.Paths["python"]); other != "" {
			missing.Fix += ", or use " + path.Base(other) + ", which is " + other
		}
	} else if p.Target.Traits.HasLoginNode { // compute nodes have programs that login nodes lack
		missing.Severity, missing.Message = problem.Warning, missing.Message+"'s login node"
	}
	return problem.List{missing}
}

// unwrap returns the command that exec, env, time and the like go on to run.
func unwrap(c call) call {
	for slices.Contains([]string{"exec", "env", "time", "nice", "nohup"}, c.name()) && len(c.words) > 1 && !strings.HasPrefix(c.words[1].text, "-") {
		c.words = c.words[1:]
		for len(c.words) > 1 && strings.Contains(c.words[0].text, "=") && !strings.HasPrefix(c.words[0].text, "PATH=") {
			c.words = c.words[1:]
		}
	}
	if strings.Contains(c.name(), "=") {
		c.words = nil
	}
	return c
}
