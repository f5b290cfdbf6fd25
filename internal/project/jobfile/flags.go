package jobfile

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
)

// Flags are the settings that beat the job file, as typed. An empty one is not set.
type Flags struct {
	Name, CPUs, Memory, GPUs, Time, Nodes string
	ProcsPerNode, Framework               string
	Partition, Account, QOS, Image        string
	Envs, EnvFiles                        []string
	Command                               []string
	// Interactive makes the job a place for a shell: its first role, once.
	Interactive bool
}

// apply changes p, and returns the names of the variables that it set. With
// roles, what describes a process goes to the primary, or to all if there is none.
func (f Flags) apply(p *plan.Plan) (given map[string]bool, problems problem.List) {
	if p.Interactive = f.Interactive; p.Interactive {
		p.Roles, p.Sweep, p.Resume, p.Retries = p.Roles[:1], nil, nil, 0
		p.Roles[0].Primary, p.Roles[0].Command = true, CommandOf([]string{"sh"})
	}
	forRoles := func(change func(*plan.Role)) {
		for i := range p.Roles {
			if p.Decides(&p.Roles[i]) {
				change(&p.Roles[i])
			}
		}
	}
	set(&problems, "--name", f.Name, parseName, func(v string) { p.Name = v })
	set(&problems, "--time", f.Time, parseLimit, func(v time.Duration) { p.Time = v })
	set(&problems, "--cpus", f.CPUs, parseCPUs, func(v int) { forRoles(func(r *plan.Role) { r.Resources.CPUs = v }) })
	set(&problems, "--mem", f.Memory, units.ParseSize, func(v int64) { forRoles(func(r *plan.Role) { r.Resources.Memory = v }) })
	set(&problems, "--gpus", f.GPUs, parseAccelerators, func(v accelerators) { forRoles(func(r *plan.Role) { v.applyTo(&r.Resources) }) })
	set(&problems, "--num-nodes", f.Nodes, parseNodes, func(v int) { forRoles(func(r *plan.Role) { r.Nodes = v }) })
	set(&problems, "--procs-per-node", f.ProcsPerNode, parseProcs, func(v int) { forRoles(func(r *plan.Role) { r.ProcsPerNode = v }) })
	set(&problems, "--framework", f.Framework, parseFramework, func(v string) { forRoles(func(r *plan.Role) { r.Framework = v }) })
	set(&problems, "--image", f.Image, func(s string) (*plan.Image, error) { return parseImage(".", s) }, func(v *plan.Image) {
		for i := range p.Roles {
			p.Roles[i].Image = v
		}
	})
	// These beat the target's keys of the same names, if its kind has them.
	setOption := func(name, value string) {
		p.Target.Options = p.Target.Options.With(map[string]string{name: value})
	}
	set(&problems, "--account", f.Account, ParseWord, func(v string) { setOption("account", v) })
	set(&problems, "--qos", f.QOS, ParseWord, func(v string) { setOption("qos", v) })
	set(&problems, "--partition", f.Partition, ParseWord, func(v string) {
		setOption("partition", v)
		for i := range p.Roles {
			p.Roles[i].Resources.Partition = ""
		}
	})
	if len(f.Command) > 0 {
		for i := range p.Roles {
			if r := &p.Roles[i]; p.Decides(r) || r.Command.IsZero() && r.Framework != plan.Ray {
				r.Command = CommandOf(f.Command)
			}
		}
	}

	var envs []plan.Env
	for _, path := range f.EnvFiles {
		fromFile, faults := readEnvFile(path)
		envs, problems = append(envs, fromFile...), append(problems, faults...)
		if absolute, err := filepath.Abs(path); err == nil && holdsSecret(p, fromFile) {
			p.SecretFiles = append(slices.Clip(p.SecretFiles), text.Raw(absolute))
		}
	}
	for _, pair := range f.Envs {
		set(&problems, "--env", pair, ParseEnv, func(v plan.Env) { envs = append(envs, v) })
	}
	given = map[string]bool{}
	for _, env := range envs {
		given[env.Name] = true
		for i := range p.Roles {
			p.Roles[i].Setup.Envs = setEnv(p.Roles[i].Setup.Envs, env)
		}
	}
	return given, problems
}

// set parses a value, if one was given, and uses it or records where it came from and what is wrong.
func set[T any](problems *problem.List, where, value string, parse func(string) (T, error), use func(T)) {
	if value == "" {
		return
	}
	v, err := parse(value)
	if err == nil {
		use(v)
	}
	for _, p := range problem.From(err) {
		p.Message = where + ": " + p.Message
		problems.Add(p)
	}
}

// ParseEnv reads NAME=value, whose value is literal, or a bare NAME for its value here.
func ParseEnv(pair string) (plan.Env, error) {
	name, value, ok := strings.Cut(pair, "=")
	if err := checkEnvName(name); err != nil {
		return plan.Env{}, err
	}
	if !ok {
		if value, ok = os.LookupEnv(name); !ok {
			return plan.Env{}, badValue("write "+name+"=VALUE", "%s has no value, and is not set here", name)
		}
	}
	return plan.Literal(name, value), nil
}
