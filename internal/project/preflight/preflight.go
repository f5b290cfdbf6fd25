// Package preflight reads a job's commands for the mistakes that would otherwise
// show only after the wait in the queue.
package preflight

import (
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
		if err != nil { // It is only a warning, since bash accepts a little that this parser does not.
			parsed.problems.Add(problem.Warnf(problem.ShellSyntax, "%s is not valid shell: %v", what, err).
				WithFix("correct it at that line and column"))
		}
	}
	for i, source := range r.Setup.Steps {
		step, err := parseScript(source)
		note(fmt.Sprintf("setup step %d", i+1), err)
		parsed.steps = append(parsed.steps, step)
		if err == nil && parsed.tried == i && step.onlyActivates() {
			parsed.tried++
		}
	}

	var err error
	parsed.run, err = parseCommand(r.Command)
	note("the command", err)
	return parsed
}

// scripts returns the setup steps and then the command.
func (r role) scripts() []script { return append(slices.Clone(r.steps), r.run) }

var pythonName = text.Pattern(`^python[\d.]*$`)

// programs lists what to look up on the role's PATH.
func (r role) programs() []string {
	names := []string{"python", "python3"}
	if r.Framework == plan.Ray {
		names = append(names, "ray")
	}
	for _, c := range r.run.calls {
		name := unwrap(c).name()
		if name != "" && !strings.Contains(name, "/") && !slices.Contains(names, name) {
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
		setup.Steps = setup.Steps[:r.tried]
		if r.Image != nil { // All but the modules is for inside the container.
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
		r := parseRole(&p.Roles[i])
		var found target.Probed
		if i < len(probed) {
			found = probed[i]
		}
		if r.Image != nil || r.Environment != (plan.Environment{}) { // Its programs do not exist yet.
			found.Paths = nil
		}

		if tree != nil {
			problems.Add(reviewEnvironment(tree, r.Environment)...)
		}
		problems.Add(r.reviewMounts(p, tree)...)
		problems.Add(r.reviewLaunchers(tree)...)
		problems.Add(r.reviewRanks(p, tree)...)
		problems.Add(r.reviewOverrides(p, tree)...)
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

// pythonNote says which Python the role will run, if that is known.
func (r role) pythonNote(found target.Probed) string {
	switch {
	case r.Environment.HasPython():
		return "python is the environment's, which is built once and then shared"
	case r.Image != nil && found.Engine != "":
		return "programs are the image's, which " + found.Engine + " will run"
	}

	name := r.python(found)
	location := found.Paths[name]
	switch {
	case location == "":
		return ""
	case r.tried < len(r.steps):
		return fmt.Sprintf("%s is %s, unless the job's setup changes that", name, location)
	}
	return fmt.Sprintf("%s is %s", name, location)
}

// python returns the name by which the command calls Python, or else the one that the target has.
func (r role) python(found target.Probed) string {
	for _, c := range r.run.calls {
		name := unwrap(c).name()
		if pythonName().MatchString(path.Base(name)) {
			return name
		}
	}
	if found.Paths["python"] != "" {
		return "python"
	}
	return "python3"
}
