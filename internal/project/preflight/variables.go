package preflight

import (
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/env/container"
	"github.com/sortie/sortie/internal/env/provision"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/runner/link"
	"github.com/sortie/sortie/internal/runner/rendezvous"
	"github.com/sortie/sortie/internal/store/secret"
	"github.com/sortie/sortie/internal/target"
)

// ambient matches what a shell or a scheduler sets, and a check cannot see.
var ambient = text.Pattern(`^(SLURMD?_\w+|BASH\w*|(CUDA|ROCR)_VISIBLE_DEVICES|TMPDIR|HOSTNAME|RANDOM|SECONDS|LINENO|` +
	`P?PID|E?UID|IFS|PIPESTATUS|REPLY|OPTARG|OPTIND|OSTYPE|SHLVL|EPOCH\w+|(OLD)?PWD|_|HOME|USER|PATH|SHELL|` +
	`LD_LIBRARY_PATH|PYTHONPATH|SORTIE_(OUTPUT|METRICS|SCRATCH|FINISHED|CODE|GIT_COMMIT)|` +
	`DISPLAY|VIRTUAL_ENV|CONDA_PREFIX|SSL_CERT_FILE|CLUSTER_SPEC|CLOUD_ML_\w+)$`)

var (
	bareReference = text.Pattern(`\$\{?([A-Za-z_]\w*)\}?$`)
	flagWithValue = text.Pattern(`^--?[\w.-]+=$`)
)

// variables is what can be told of the variables that a role's command will have.
type variables struct {
	// known tells for each whether it has a value.
	known map[string]bool
	// opaque is set if a script that was not tried may define anything.
	opaque bool
}

func (v variables) isUndefined(name string) bool {
	_, isKnown := v.known[name]
	return !isKnown && !v.opaque && !ambient().MatchString(name)
}

func (v variables) mayHaveValue(name string) bool {
	isSpecial := name[0] < 'A' // It is one of the shell's own, such as $1 or $@.
	return v.known[name] || v.opaque || ambient().MatchString(name) || isSpecial
}

// reviewVariables warns of a $NAME that will be empty, and of a --flag= that will be.
func (r role) reviewVariables(p *plan.Plan, found target.Probed) (problems problem.List) {
	var caveat string
	if r.Image != nil {
		found.Variables = inheritedByContainer(found.Variables)
		caveat = "unless the image sets it, "
	}
	vars := variables{
		known:  r.knownVariables(p, found),
		opaque: slices.ContainsFunc(r.scripts()[r.tried:], script.readsOtherCode),
	}

	problems.Add(reviewEnvs(slices.Concat(p.Target.Setup.Envs, r.Setup.Envs))...)
	for _, name := range r.reads() {
		if vars.isUndefined(name) {
			problems.Add(problem.Warnf(problem.UndefinedVariable, "$%s is used, and the job never defines it", name).
				WithFix("%sadd it under `envs`, or pass --env %s=VALUE", caveat, name))
		}
	}
	for _, c := range r.run.calls {
		for _, w := range c.words {
			problems.Add(r.reviewWord(w, vars)...)
		}
	}
	return problems
}

// reads lists the variables that the role's scripts and values expand.
func (r role) reads() []string {
	var names []string
	for _, s := range r.scripts() {
		names = append(names, s.reads...)
	}
	for _, env := range r.Setup.Envs {
		env.Expand(strings.Clone, func(name string) string {
			names = append(names, name)
			return ""
		})
	}
	return names
}

// reviewWord warns of an argument that will lack the value that was meant.
func (r role) reviewWord(w word, vars variables) (problems problem.List) {
	isSeparator := w.fixed && len(w.text) == len("-d=") // As in `cut -d=` and `awk -F=`.
	if flagWithValue().MatchString(w.text) && !isSeparator && !slices.ContainsFunc(w.variables, vars.mayHaveValue) {
		problems.Add(problem.Warnf(problem.EmptyFlag, "%s gets an empty value", w.text).
			WithFix("give it one; a variable that is not set leaves it empty"))
	}

	reference := bareReference().FindString(w.text)
	if r.Command.Script != "" || reference == "" {
		return problems
	}
	before := strings.TrimSuffix(w.text, reference)
	if before == "" || flagWithValue().MatchString(before) {
		problems.Add(problem.Warnf(problem.UndefinedVariable,
			"%s reaches the program as it is, since a list of words is run with no shell", reference).
			WithFix("to expand it, give the whole command as one quoted word, or as a line after `run:`"))
	}
	return problems
}

// reviewCredentials warns of a credential that is written into a command, which is stored as it is.
func (r role) reviewCredentials() problem.List {
	commands := strings.Join(append(text.Convert[string](r.Setup.Steps), r.Command.String()), "\n")
	if !secret.HasCredential(commands) {
		return nil
	}
	return problem.List{problem.Warnf(problem.CredentialInCommand,
		"the command or its setup holds what looks like a credential, and is stored with the run").
		WithFix(`give it as a variable, with --env NAME, and write "$NAME" in its place`)}
}

var unexpanded = text.Pattern(`\$\{?([A-Za-z_]\w*)`)

// reviewEnvs warns of what looks as if it would expand in a value, and will not.
func reviewEnvs(envs []plan.Env) (problems problem.List) {
	for i, env := range envs {
		reviewLiteral := func(literal string) string {
			if match := unexpanded().FindStringSubmatch(literal); match != nil {
				problems.Add(problem.Warnf(problem.UndefinedVariable,
					"in the value of %s, %s stays as it is", env.Name, match[0]).
					WithFix("write ${%s} to expand it, or $$ for a plain dollar", match[1]))
			}
			return ""
		}
		reviewReference := func(name string) string {
			setAt := slices.IndexFunc(envs, func(e plan.Env) bool { return e.Name == name })
			if setAt > i && !ambient().MatchString(name) {
				problems.Add(problem.Warnf(problem.UndefinedVariable,
					"%s uses ${%s}, which is set only after it", env.Name, name).
					WithFix("list %s first under `envs`", name))
			}
			return ""
		}
		env.Expand(reviewLiteral, reviewReference)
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
	for _, s := range r.scripts() {
		for _, name := range s.sets {
			known[name] = true
		}
	}

	for _, name := range r.Secrets {
		known[name] = true
	}
	if p.Sweep != nil {
		for _, param := range p.Sweep.Params {
			known[param.Variable()] = true
		}
	}
	for _, in := range r.Inputs {
		known[plan.InputVariable(in.Name)] = true
	}
	if len(r.Download) > 0 {
		for _, name := range provision.DownloadVariables {
			known[name] = true
		}
	}

	// A made-up list of nodes gives the names of sortie's and the framework's variables.
	view := rendezvous.View{Plan: p, GPUs: 1}
	for _, n := range p.Nodes() {
		view.Members = append(view.Members, link.Member{FrameworkPorts: make([]int, rendezvous.Ports(n))})
		if n.Role == r.Role && n.Rank == 0 {
			view.Node = n
		}
	}
	for name := range view.NodeVariables().With(view.Defaults()).With(view.ProcessVariables(0)) {
		known[name] = true
	}
	return known
}

// inheritedByContainer returns those of the host's variables that a container has too.
func inheritedByContainer(host map[string]bool) map[string]bool {
	names := shell.Environ{}
	for name := range host {
		names[name] = ""
	}
	inherited := map[string]bool{}
	for name := range container.Inherited(names) {
		if hasValue, isSet := host[name]; isSet {
			inherited[name] = hasValue
		}
	}
	return inherited
}
