package preflight

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/project/files"
)

// The programs that start PyTorch's processes themselves.
const (
	torchrun   = "torchrun"
	accelerate = "accelerate launch"
	deepspeed  = "deepspeed"
)

// A launch is a call of one of those launchers.
type launch struct {
	call
	launcher string
}

var (
	// runsAnother matches the programs whose arguments hold the command that is really run.
	runsAnother     = text.Pattern(`^(uv|poetry|pixi|pdm|hatch|pipenv|conda|mamba|micromamba|srun|timeout|env|stdbuf|xvfb-run)$`)
	accelerateJoins = text.Pattern(` --(cpu|machine[_-]rank)[ =]`)
	standsAlone     = text.Pattern(` (--standalone|--nnodes[ =]1|--num[_-](machines|nodes)[ =]1) `)
)

// line returns a call's words, with a space on both sides of each.
func (c call) line() string {
	line := " "
	for _, w := range c.words {
		line += w.text + " "
	}
	return line
}

// launcherOf returns the launcher that a call starts, or "".
func launcherOf(c call) string {
	program := path.Base(c.name())
	line := c.line()
	installs := strings.Contains(line, " install ") || strings.Contains(line, " add ")
	switch {
	case runsAnother().MatchString(program) && !installs:
		return launcherInArguments(c)
	case program == torchrun, program == deepspeed:
		return program
	case program == "accelerate" && strings.Contains(line, " launch "), program == "accelerate-launch":
		return accelerate
	case pythonName().MatchString(program):
		return launcherModuleIn(line)
	}
	return ""
}

// launcherInArguments returns the launcher that a program such as uv is told to start, or "".
func launcherInArguments(c call) string {
	for i := 1; i < len(c.words); i++ {
		found := launcherOf(call{words: c.words[i:]})
		previous := c.words[i-1].text
		isFlagValue := strings.HasPrefix(previous, "--") && !strings.Contains(previous, "=")
		if found == deepspeed && isFlagValue { // It names a strategy, as in --strategy deepspeed.
			continue
		}
		if found != "" {
			return found
		}
	}
	return ""
}

// launcherModuleIn returns the launcher that Python's command line starts with -m, or "".
func launcherModuleIn(line string) string {
	switch {
	case strings.Contains(line, " -m torch.distributed.run "), strings.Contains(line, " -m torch.distributed.launch "):
		return torchrun
	case strings.Contains(line, " -m accelerate.commands.launch "):
		return accelerate
	}
	return ""
}

// isCommandFlag reports whether a word is a shell's -c, perhaps among other letters.
func isCommandFlag(w word) bool {
	return strings.HasPrefix(w.text, "-") && !strings.HasPrefix(w.text, "--") && strings.HasSuffix(w.text, "c")
}

// maxScriptDepth bounds how far shell scripts that call each other are followed.
const maxScriptDepth = 3

// withCalled returns a script with the calls, and the variables, of the project's shell scripts that it runs.
// Their calls take the place of the one that runs them. tree may be nil.
func (s script) withCalled(tree *files.Tree, depth int) script {
	whole := script{reads: slices.Clone(s.reads), sets: slices.Clone(s.sets)}
	for _, c := range s.calls {
		c = unwrap(c)
		sources := c.shellSources(tree)
		if depth == maxScriptDepth || sources == nil || launcherOf(c) != "" {
			whole.calls = append(whole.calls, c)
			continue
		}
		for _, source := range sources {
			inner, _ := parseScript(source) // What is wrong with it is said elsewhere.
			inner = inner.withCalled(tree, depth+1)
			whole.calls = append(whole.calls, inner.calls...)
			whole.reads = append(whole.reads, inner.reads...)
			whole.sets = append(whole.sets, inner.sets...)
		}
	}
	return whole
}

// launches finds the launchers that a script starts, itself or through the project's shell scripts.
func (s script) launches(tree *files.Tree) (found []launch) {
	for _, c := range s.withCalled(tree, 0).calls {
		if launcher := launcherOf(c); launcher != "" {
			found = append(found, launch{call: c, launcher: launcher})
		}
	}
	return found
}

// maxScriptBytes bounds what is read of one of the project's scripts.
const maxScriptBytes = 1 << 20

// shellSources returns the shell code that a call runs, after -c or from a file of the project. tree may be nil.
func (c call) shellSources(tree *files.Tree) []text.Raw {
	var sources []text.Raw
	flag := slices.IndexFunc(c.words, isCommandFlag)
	if c.isShell() && flag > 0 && flag+1 < len(c.words) {
		sources = append(sources, text.Raw(c.words[flag+1].text))
	}

	name, direct := scriptOf(c)
	mayBeShell := c.isShell() || direct && !strings.HasSuffix(name, ".py")
	if tree != nil && mayBeShell && filepath.IsLocal(name) {
		if source, err := text.ReadFile(filepath.Join(tree.Dir, name), maxScriptBytes); err == nil {
			sources = append(sources, text.Raw(source))
		}
	}
	return sources
}

func (l launch) standsAlone() bool { return standsAlone().MatchString(l.line()) }

// reviewLaunchers finds the launchers that would not make one training of a role's nodes.
func (r role) reviewLaunchers(tree *files.Tree) (problems problem.List) {
	const separate = "if separate trainings are what you want, set `framework: none`"
	if r.Framework == plan.NoFramework {
		return nil
	}
	for _, l := range r.run.launches(tree) {
		switch {
		case r.Framework == plan.Torch && r.ProcsPerNode > 1:
			problems.Add(problem.Errorf(problem.BadRoles,
				"%s starts the processes itself, and procs_per_node would start it %d times on each node",
				l.launcher, r.ProcsPerNode).
				WithFix("remove procs_per_node and give the number to %s, or run `python` directly; %s",
					l.launcher, separate))
		case r.Nodes > 1:
			why, fix := r.whyApart(l, tree)
			if why == "" {
				continue
			}
			fault := problem.Errorf(problem.BadRoles, "%s, so each of the %d nodes would train on its own", why, r.Nodes).
				WithFix("%s; %s", fix, separate)
			if !l.always { // The script may keep it to one node.
				fault = fault.AsWarning()
			}
			problems.Add(fault)
		}
	}
	return problems
}

// whyApart says what keeps a launcher from joining the other nodes, if anything does.
func (r role) whyApart(l launch, tree *files.Tree) (why, fix string) {
	line := l.line()
	hasOnlyCPUs := r.Resources.GPUs == 0
	switch {
	case l.standsAlone():
		why = l.launcher + " is told to use one node"
		fix = "remove --standalone and the number of nodes from its flags"
	case l.launcher == deepspeed && !strings.Contains(line, " --no_ssh "):
		why = "deepspeed's launcher does not join the other nodes"
		fix = "start the script with torchrun, which DeepSpeed also runs under"
	case l.launcher == accelerate && hasOnlyCPUs && !accelerateJoins().MatchString(line) && !l.makesOwnGroup(tree):
		why = "the job asks for no GPUs, and Accelerate joins CPUs only when told to"
		fix = "ask for GPUs with --gpus, or write `accelerate launch --cpu`"
	}
	return why, fix
}

// makesOwnGroup reports whether the script that is launched calls PyTorch's rendezvous itself.
func (l launch) makesOwnGroup(tree *files.Tree) bool {
	at := slices.IndexFunc(l.words, func(w word) bool { return strings.HasSuffix(w.text, ".py") })
	if tree == nil || at < 0 {
		return false
	}
	source, _ := text.ReadFile(filepath.Join(tree.Dir, l.words[at].text), maxScriptBytes)
	return strings.Contains(string(source), "init_process_group")
}
