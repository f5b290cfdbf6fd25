package preflight

import (
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/runner/link"
	"github.com/sortie/sortie/internal/runner/rendezvous"
	"github.com/sortie/sortie/internal/store/secret"
	"github.com/sortie/sortie/internal/target"
)

// ambient matches what a shell or a scheduler sets, and a check cannot see.
var ambient = text.Pattern(`^(SLURMD?_\w+|BASH\w*|CUDA_VISIBLE_DEVICES|TMPDIR|HOSTNAME|RANDOM|SECONDS|LINENO|P?PID|E?UID|IFS|PIPESTATUS|` +
	`REPLY|OPTARG|OPTIND|OSTYPE|SHLVL|EPOCH\w+|(OLD)?PWD|_|HOME|USER|PATH|SHELL|LD_LIBRARY_PATH|PYTHONPATH|SORTIE_(OUTPUT|METRICS|SCRATCH|FINISHED|CODE|GIT_COMMIT)|` +
	`DISPLAY|VIRTUAL_ENV|CONDA_PREFIX|SSL_CERT_FILE|CLUSTER_SPEC|CLOUD_ML_\w+)$`)

var (
	bareReference = text.Pattern(`\$\{?([A-Za-z_]\w*)\}?$`)
	flagWithValue = text.Pattern(`^--?[\w.-]+=$`)
)

// reviewVariables warns of a $NAME that will be empty, and of a --flag= that will be.
func (r role) reviewVariables(p *plan.Plan, found target.Probed) (problems problem.List) {
	scripts := append(slices.Clone(r.steps), r.run)
	// A script that was not tried may define anything.
	opaque := slices.ContainsFunc(scripts[r.tried:], script.readsOtherCode)
	if r.Image != nil { // the host's variables stay outside
		found.Variables = nil
	}
	known := r.knownVariables(p, found)
	undefined := func(name string) bool { _, ok := known[name]; return !ok && !opaque && !ambient().MatchString(name) }
	problems.Add(reviewEnvs(slices.Concat(p.Target.Setup.Envs, r.Setup.Envs))...)

	var reads []string
	for _, s := range scripts {
		reads = append(reads, s.reads...)
	}
	for _, env := range r.Setup.Envs {
		env.Expand(strings.Clone, func(name string) string { reads = append(reads, name); return "" })
	}
	var caveat string
	if r.Image != nil {
		caveat = "unless the image sets it, "
	}
	for _, name := range reads {
		if undefined(name) {
			problems.Add(problem.Warnf(problem.UndefinedVariable, "$%s is used, and the job never defines it", name).
				WithFix("%sadd it under `envs`, or pass --env %s=VALUE", caveat, name))
		}
	}

	for _, c := range r.run.calls {
		for _, w := range c.words {
			hasValue := slices.ContainsFunc(w.variables, func(name string) bool { return known[name] || opaque || ambient().MatchString(name) || name[0] < 'A' })
			if flagWithValue().MatchString(w.text) && !hasValue {
				problems.Add(problem.Warnf(problem.EmptyFlag, "%s gets an empty value", w.text).WithFix("give it one; a variable that is not set leaves it empty"))
			}
			if m := bareReference().FindString(w.text); r.Command.Script == "" && m != "" && (m == w.text || flagWithValue().MatchString(strings.TrimSuffix(w.text, m))) {
				problems.Add(problem.Warnf(problem.UndefinedVariable, "%s reaches the program as it is, since a list of words is run with no shell", m).
					WithFix("to expand it, give the whole command as one quoted word, or as a line after `run:`"))
			}
		}
	}
	return problems
}

// reviewCredentials warns of one that is written into a command, which is stored as it is.
func (r role) reviewCredentials() problem.List {
	commands := strings.Join(append(text.Convert[string](r.Setup.Steps), r.Command.String()), "\n")
	if !secret.HasCredential(commands) {
		return nil
	}
	return problem.List{problem.Warnf(problem.CredentialInCommand, "the command or its setup holds what looks like a credential, and is stored with the run").
		WithFix(`give it as a variable, with --env NAME, and write "$NAME" in its place`)}
}

var unexpanded = text.Pattern(`\$\{?([A-Za-z_]\w*)`)

// reviewEnvs warns of what looks as if it would expand in a value, and will not.
func reviewEnvs(envs []plan.Env) (problems problem.List) {
	for i, env := range envs {
		env.Expand(func(literal string) string {
			if m := unexpanded().FindStringSubmatch(literal); m != nil {
				problems.Add(problem.Warnf(problem.UndefinedVariable, "in the value of %s, %s stays as it is", env.Name, m[0]).
					WithFix("write ${%s} to expand it, or $$ for a plain dollar", m[1]))
			}
			return ""
		}, func(name string) string {
			if slices.IndexFunc(envs, func(e plan.Env) bool { return e.Name == name }) > i && !ambient().MatchString(name) {
				problems.Add(problem.Warnf(problem.UndefinedVariable, "%s uses ${%s}, which is set only after it", env.Name, name).WithFix("list %s first under `envs`", name))
			}
			return ""
		})
	}
	return problems
}

// knownVariables tells, for each variable that the role's command will have, whether it has a value.
func (r role) knownVariables(p *plan.Plan, found target.Probed) map[string]bool {
	known := map[string]bool{}
	for _, env := range slices.Concat(p.Target.Setup.Envs, r.Setup.Envs) {
		known[env.Name] = env.Value != ""
	}
	for name, hasValue := range found.Variables {
		known[name] = hasValue
	}
	for _, s := range append(slices.Clone(r.steps), r.run) {
		for _, name := range s.sets {
			known[name] = true
		}
	}

	for _, name := range r.Secrets {
		known[name] = true
	}
	for i := 0; p.Sweep != nil && i < len(p.Sweep.Params); i++ {
		known[p.Sweep.Params[i].Variable()] = true
	}
	for _, in := range r.Inputs {
		known[plan.InputVariable(in.Name)] = true
	}

	// A made-up roster gives the names of sortie's and the framework's variables.
	seat := rendezvous.Seat{Plan: p, GPUs: 1}
	for _, n := range p.Nodes() {
		seat.Members = append(seat.Members, link.Member{FrameworkPorts: make([]int, rendezvous.Ports(n))})
		if n.Role == r.Role && n.Rank == 0 {
			seat.Node = n
		}
	}
	for name := range seat.NodeVariables().With(seat.Defaults()).With(seat.ProcessVariables(0)) {
		known[name] = true
	}
	return known
}
