package jobfile

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
)

// Flags are the settings that beat the job file, as typed. An empty one is not set.
type Flags struct {
	Name, CPUs, Memory, GPUs, Time, Nodes string
	ProcsPerNode, Framework               string
	Image                                 string
	Envs, EnvFiles                        []string
	Command                               []string
	Slurm                                 SlurmFlags
	// After and From name earlier runs, and each of Inputs is NAME=SOURCE.
	After, Inputs []string
	From, Notify  string
	// Interactive makes the job a place for a shell: its first role, once.
	Interactive bool
	// Stdin is read if the job file's path is Stdin.
	Stdin io.Reader
}

// apply changes p, and returns the names of the variables that it set.
func (f Flags) apply(p *plan.Plan) (given map[string]bool, problems problem.List) {
	p.Interactive = f.Interactive
	if f.Interactive {
		makeInteractive(p)
	}
	if name, ok := parseGiven(&problems, "--name", f.Name, parseName); ok {
		p.Name = name
	}
	if limit, ok := parseGiven(&problems, "--time", f.Time, parseLimit); ok {
		p.Time = limit
	}

	// What describes a process goes to the primary, or to all roles if there is none.
	for i := range p.Roles {
		if p.Decides(&p.Roles[i]) {
			f.applyToRole(&p.Roles[i], &problems)
		}
	}
	if notify, ok := parseGiven(&problems, "--notify", f.Notify, ParseNotify); ok {
		p.Notify = notify
	}
	f.applyEarlier(p, &problems)
	f.applyInputs(p, &problems)
	f.applyImage(p, &problems)
	f.Slurm.apply(p, &problems)
	f.applyCommand(p)
	given = f.applyEnvs(p, &problems)
	return given, problems
}

// makeInteractive leaves the plan one attempt of its first role, with a shell for its command.
func makeInteractive(p *plan.Plan) {
	p.Sweep = nil
	p.Resume = nil
	p.Retries = 0
	p.Roles = p.Roles[:1]
	p.Roles[0].Primary = true
	p.Roles[0].Command = CommandOf([]string{"sh"})
}

func (f Flags) applyToRole(r *plan.Role, problems *problem.List) {
	if cpus, ok := parseGiven(problems, "--cpus", f.CPUs, parseCPUs); ok {
		r.Resources.CPUs = cpus
	}
	if memory, ok := parseGiven(problems, "--mem", f.Memory, units.ParseSize); ok {
		r.Resources.Memory = memory
	}
	if asked, ok := parseGiven(problems, "--gpus", f.GPUs, parseAccelerators); ok {
		asked.applyTo(&r.Resources)
	}
	if nodes, ok := parseGiven(problems, "--num-nodes", f.Nodes, parseNodes); ok {
		r.Nodes = nodes
	}
	if procs, ok := parseGiven(problems, "--procs-per-node", f.ProcsPerNode, parseProcs); ok {
		r.ProcsPerNode = procs
		r.Launch = plan.LaunchGiven
	}
	if framework, ok := parseGiven(problems, "--framework", f.Framework, parseFramework); ok {
		r.Framework = framework
	}
}

func (f Flags) applyImage(p *plan.Plan, problems *problem.List) {
	parse := func(s string) (*plan.Image, error) { return parseImage(".", s) }
	if image, ok := parseGiven(problems, "--image", f.Image, parse); ok {
		for i := range p.Roles {
			p.Roles[i].Image = image
		}
	}
}

// applyCommand gives the command to the roles that the run waits for, and to those that lack one.
func (f Flags) applyCommand(p *plan.Plan) {
	if len(f.Command) == 0 {
		return
	}
	for i := range p.Roles {
		r := &p.Roles[i]
		lacksOne := r.Command.IsZero() && r.Framework != plan.Ray // Ray's workers need none.
		if p.Decides(r) || lacksOne {
			r.Command = CommandOf(f.Command)
		}
	}
}

// applyEnvs gives every role the variables of --env-file and then of --env, and returns their names.
func (f Flags) applyEnvs(p *plan.Plan, problems *problem.List) map[string]bool {
	var envs []plan.Env
	for _, path := range f.EnvFiles {
		fromFile, faults := readEnvFile(path)
		envs = append(envs, fromFile...)
		*problems = append(*problems, faults...)
		if absolute, err := filepath.Abs(path); err == nil && holdsSecret(p, fromFile) {
			p.SecretFiles = append(slices.Clip(p.SecretFiles), text.Raw(absolute))
		}
	}
	for _, pair := range f.Envs {
		if env, ok := parseGiven(problems, "--env", pair, ParseEnv); ok {
			envs = append(envs, env)
		}
	}

	given := map[string]bool{}
	for _, env := range envs {
		given[env.Name] = true
		for i := range p.Roles {
			p.Roles[i].Setup.Envs = setEnv(p.Roles[i].Setup.Envs, env)
		}
	}
	return given
}

// parseGiven parses a value, and reports whether it was given and is right.
// If it is wrong, problems gets what is wrong and where the value came from.
func parseGiven[T any](problems *problem.List, where, value string, parse func(string) (T, error)) (parsed T, ok bool) {
	if value == "" {
		return parsed, false
	}
	parsed, err := parse(value)
	for _, p := range problem.From(err) {
		p.Message = where + ": " + p.Message
		problems.Add(p)
	}
	return parsed, err == nil
}

// ParseEnv reads NAME=value, whose value is literal, or a bare NAME for its value here.
func ParseEnv(pair string) (plan.Env, error) {
	name, value, hasValue := strings.Cut(pair, "=")
	if err := checkEnvName(name); err != nil {
		return plan.Env{}, err
	}
	if !hasValue {
		value, hasValue = os.LookupEnv(name)
	}
	if !hasValue {
		return plan.Env{}, badValue("write "+name+"=VALUE", "%s has no value, and is not set here", name)
	}
	return plan.Literal(name, value), nil
}
