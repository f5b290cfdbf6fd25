package preflight

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/project/files"
	"github.com/sortie/sortie/internal/target"
)

var assignment = text.Pattern(`^\w+=`)

// harmless are the commands that make no files and leave the PATH and the folder alone.
var harmless = strings.Fields("echo printf set sleep true : date hostname pwd ls nvidia-smi mkdir")

// reviewCalls follows the setup and then the command. A missing file or program
// is an error only for as long as nothing earlier could have made it.
func (r role) reviewCalls(p *plan.Plan, tree *files.Tree, found target.Probed) (problems problem.List) {
	if words := r.Command.Words; len(words) > 0 && assignment().MatchString(string(words[0])) {
		problems.Add(problem.Errorf(problem.CommandNotFound,
			"%s would be run as a program, since a list of words has no shell", words[0]).
			WithFix("pass it with --env, or under `envs`"))
	}

	untouched := true
	hasLeftFolder := false
	var defined, written []string
	for i, s := range r.scripts() {
		defined = append(defined, s.sets...)
		written = append(written, s.written...)
		if i < r.tried {
			continue
		}
		isCommand := i == len(r.steps)
		setsPath := slices.Contains(s.sets, "PATH")

		for _, c := range s.calls {
			c = unwrap(c)
			c.findsProjectUntouched = untouched && c.always
			name := c.name()
			if tree != nil && !hasLeftFolder {
				problems.Add(reviewFiles(tree, startedBySrun(c))...)
				problems.Add(reviewArguments(tree, c)...)
				problems.Add(reviewEngineFiles(tree, c, written)...)
			}
			isProvided := slices.Contains(defined, name+"()") || r.shellProvides(name, found)
			// No earlier command brings Slurm, and a batch script would go on without its tasks and succeed.
			mustBeThere := c.findsProjectUntouched || name == "srun" && c.always && !p.Target.Traits.HasLoginNode
			if isCommand && mustBeThere && !setsPath && !isProvided {
				problems.Add(reviewProgram(p, name, found)...)
			}

			if name == "cd" || name == "pushd" {
				hasLeftFolder = true
			}
			if c.redirected || !slices.Contains(harmless, name) {
				untouched = false
			}
		}
		if setsPath {
			untouched = false
		}
	}

	if r.Framework == plan.Ray && r.tried == len(r.steps) {
		problems.Add(reviewProgram(p, "ray", found)...)
	}
	return problems
}

// builtins are the commands that a shell runs without looking at the PATH.
var builtins = strings.Fields(`
	. : [ alias bg bind break builtin caller cd command compgen complete continue declare dirs disown echo enable
	eval exec exit export false fc fg getopts hash help history jobs kill let local logout mapfile popd printf
	pushd pwd read readarray readonly return set shift shopt source suspend test times trap true type typeset
	ulimit umask unalias unset wait module ml conda`)

// shellProvides reports whether the role's command runs in a shell that has a builtin or a function of this name.
func (r role) shellProvides(name string, found target.Probed) bool {
	if r.Command.Script == "" {
		return false
	}
	_, isFunction := found.Variables["BASH_FUNC_"+name+"%%"]
	return isFunction || slices.Contains(builtins, name)
}

// reviewProgram reports a program that the target has looked for and lacks.
func reviewProgram(p *plan.Plan, name string, found target.Probed) problem.List {
	location, wasSought := found.Paths[name]
	if !wasSought || location != "" {
		return nil
	}

	missing := problem.Errorf(problem.CommandNotFound, "%s is not on the job's PATH on %s", name, p.Target.Name)
	if pythonName().MatchString(name) {
		return problem.List{missing.WithFix("%s", missingPythonFix(p, found))}
	}
	if name == "srun" && !p.Target.Traits.HasLoginNode {
		return problem.List{missing.WithFix("pick a Slurm target with --on, or use `num_nodes` and `procs_per_node` in its place")}
	}
	if p.Target.Traits.HasLoginNode { // Compute nodes have programs that login nodes lack.
		missing = missing.AsWarning()
		missing.Message += "'s login node"
	}
	const fix = "install it there, or activate the environment that has it in the target's or the job's `setup`; " +
		"a file in the project is run as ./%s"
	return problem.List{missing.WithFix(fix, name)}
}

func missingPythonFix(p *plan.Plan, found target.Probed) string {
	fix := "activate an environment in the target's or the job's `setup`"
	if p.Target.Traits.IsLocal {
		fix = "activate your environment"
	}
	if other := cmp.Or(found.Paths["python3"], found.Paths["python"]); other != "" {
		fix += ", or use " + path.Base(other) + ", which is " + other
	}
	return fix
}

// wrappers are the commands that go on to run their arguments.
var wrappers = []string{"exec", "env", "time", "nice", "nohup"}

// unwrap returns the command that wrappers go on to run. It has no words if that cannot be told.
func unwrap(c call) call {
	for slices.Contains(wrappers, c.name()) && len(c.words) > 1 && !strings.HasPrefix(c.words[1].text, "-") {
		c.words = c.words[1:]
		for len(c.words) > 1 && setsOtherThanPath(c.words[0]) {
			c.words = c.words[1:]
		}
	}
	if strings.Contains(c.name(), "=") {
		c.words = nil
	}
	return c
}

// startedBySrun returns the command that srun starts in the same folder, if that is plain to see, and otherwise c.
func startedBySrun(c call) call {
	if c.name() != "srun" {
		return c
	}
	for i, w := range c.words[1:] {
		if !strings.HasPrefix(w.text, "-") {
			c.words = c.words[1+i:]
			break
		}
		isWhole := strings.HasPrefix(w.text, "--") && strings.Contains(w.text, "=") || w.text == "-u"
		if !isWhole || strings.HasPrefix(w.text, "--chdir") || strings.HasPrefix(w.text, "--container") {
			break
		}
	}
	return c
}

func setsOtherThanPath(w word) bool {
	return strings.Contains(w.text, "=") && !strings.HasPrefix(w.text, "PATH=")
}
