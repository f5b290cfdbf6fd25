package shell

import (
	"fmt"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
)

// A Step is a named piece of shell.
type Step struct {
	// Name is what the timeline shows. Steps that only set variables have none.
	Name   string
	Script string
}

// Steps turns a setup into steps, whose names start with label.
func Steps(label string, setup plan.Setup) []Step {
	var steps []Step
	for _, module := range setup.Modules {
		steps = append(steps, Step{Name: ModuleStep + module, Script: text.Quote("module", "load", module)})
	}
	if len(setup.Envs) > 0 {
		steps = append(steps, Exports(setup.Envs))
	}
	for _, script := range setup.Steps {
		steps = append(steps, Step{Name: label + ": " + headline(string(script)), Script: string(script)})
	}
	return steps
}

// ModuleStep starts the name of a step that loads a module.
const ModuleStep = "module load "

// Export returns the step that sets env, whatever a login has done to those names.
func Export(env Environ) Step {
	var envs []plan.Env
	for name, value := range env {
		envs = append(envs, plan.Literal(name, value))
	}
	return Exports(envs)
}

// Exports returns the step that sets variables in order, expanding their references.
func Exports(envs []plan.Env) Step {
	var script strings.Builder
	for _, env := range envs {
		value := env.Expand(
			func(literal string) string { return text.Quote(literal) },
			func(name string) string { return `"${` + name + `-}"` })
		fmt.Fprintf(&script, "export %s=%s\n", env.Name, value)
	}
	return Step{Script: script.String()}
}

// Unset returns the step that removes every variable whose name starts with one of the prefixes.
func Unset(prefixes ...string) Step {
	finder := []string{"sed", "-n"}
	for _, prefix := range prefixes {
		finder = append(finder, "-e", `s/^\(`+prefix+`[A-Za-z0-9_]*\)=.*/\1/p`)
	}
	return Step{Script: "for sortie_name in $(env | " + text.Quote(finder...) + `); do unset "$sortie_name"; done`}
}

// A process cannot hand its limits back to its parent, so they travel as the commands that set them.
const (
	limitsVariable = "SORTIE_SETUP_LIMITS"
	captureLimits  = `export ` + limitsVariable + `="umask $(umask)$(for flag in c l n s u v; do ` +
		`value=$(ulimit -S -$flag) && printf '; ulimit -S -%s %s' $flag "$value"; done; true)"; `
)

var setsLimits = text.Pattern(`\b(ulimit|umask)\b`)

// WithLimits returns a command line that runs argv with the ulimit and umask that a Session's steps set.
func WithLimits(env Environ, argv []string) []string {
	if env[limitsVariable] == "" {
		return argv
	}
	script := env[limitsVariable] + "; unset " + limitsVariable + `; exec "$@"`
	return append([]string{Interpreter(env), "-c", script, "run"}, argv...)
}

// headline shortens a script to its first command.
func headline(script string) string {
	const longest = 60
	commands := text.CommandLines(script)
	if len(commands) == 0 {
		return "(empty)"
	}
	first := []rune(commands[0])
	if len(first) > longest || len(commands) > 1 {
		return string(first[:min(len(first), longest)]) + " ..."
	}
	return commands[0]
}
