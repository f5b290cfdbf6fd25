package importer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/sortie/sortie/internal/lib/text"
)

// A body is the commands of an sbatch script. It is changed only by cutting
// pieces out, so that the rest stays as its author wrote it.
type body struct {
	source string
	file   *syntax.File
	calls  []call
	// known holds the variables that are set once, to plain text.
	known map[string]string
	// cuts maps the start of each piece that goes to its end.
	cuts map[uint]uint
}

// A call is a simple command.
type call struct {
	args []*syntax.Word
	// statement is set if the command is a whole statement at the script's top level.
	statement *syntax.Stmt
}

func parseBody(source string) (*body, error) {
	file, err := syntax.NewParser().Parse(strings.NewReader(source), "")
	if err != nil {
		return nil, err
	}
	s := &body{source: source, file: file, known: map[string]string{"HOME": "~"}, cuts: map[uint]uint{}}
	assigned := map[string]bool{}
	syntax.Walk(file, func(node syntax.Node) bool {
		switch n := node.(type) {
		case *syntax.Assign:
			if n.Name != nil && n.Value != nil {
				value, ok := s.text(n.Value.Parts)
				if s.known[n.Name.Value] = value; !ok || n.Append || assigned[n.Name.Value] {
					delete(s.known, n.Name.Value)
				}
				assigned[n.Name.Value] = true
			}
		case *syntax.Stmt:
			if expr, ok := n.Cmd.(*syntax.CallExpr); ok && len(expr.Args) > 0 {
				c := call{args: expr.Args}
				if slices.Contains(file.Stmts, n) && !n.Background && !n.Negated {
					c.statement = n
				}
				s.calls = append(s.calls, c)
			}
		}
		return true
	})
	return s, nil
}

var plainReference = text.Pattern(`^\$(\w+|\{\w+\})$`)

// text returns the value of a word, if that is known before the job runs.
func (s *body) text(parts []syntax.WordPart) (text string, ok bool) {
	for _, part := range parts {
		piece, known := "", false
		switch p := part.(type) {
		case *syntax.Lit:
			piece, known = p.Value, !strings.ContainsAny(p.Value, `\*?`)
		case *syntax.SglQuoted:
			piece, known = p.Value, !p.Dollar
		case *syntax.DblQuoted:
			piece, known = s.text(p.Parts)
		case *syntax.ParamExp:
			if plainReference().MatchString(s.source[p.Pos().Offset():p.End().Offset()]) {
				piece, known = s.known[p.Param.Value]
			}
		}
		if text += piece; !known {
			return "", false
		}
	}
	return text, true
}

// words returns a call's words, with "" for one that is not known yet, and for one past the end.
func (s *body) words(args []*syntax.Word) []string {
	words := make([]string, len(args)+1)
	for i, arg := range args {
		words[i], _ = s.text(arg.Parts)
	}
	return words
}

func (s *body) cut(from, to syntax.Pos) { s.cuts[from.Offset()] = to.Offset() }

func (s *body) String() string {
	var b strings.Builder
	done := uint(0)
	for _, from := range slices.Sorted(maps.Keys(s.cuts)) {
		b.WriteString(s.source[done:max(done, from)])
		done = s.cuts[from]
	}
	return b.String() + s.source[done:]
}

var (
	usesArguments = text.Pattern(`\$\{?[1-9@*]`)
	usesMPI       = text.Pattern(`(?im)^[^#\n]*(mpirun|mpiexec|mpich|mpi4py|mpi\b)`)
)

func (b *batch) readBody(source string) {
	size := b.readShape()
	b.readResources(size)
	s, err := parseBody(source)
	if err != nil {
		b.note("the script is kept as it is, since bash may not be able to read it: %v", err)
		s = &body{source: source, file: &syntax.File{}}
	}
	b.readTasks(s, size)
	if modules := b.takeModules(s); b.takeContainer(s) { // they bring the engine, which runs outside
		b.flag("--module", strings.Join(modules, ","))
	} else {
		b.job.at("environment").set("modules", modules)
	}
	for _, c := range s.calls {
		if words := s.words(c.args); words[0] == "cd" && strings.IndexAny(words[1], "/~") == 0 {
			b.note("`cd %s` leaves the copy of the project that sortie sends and collects from; remove it to run that copy", words[1])
		}
	}
	if strings.Contains(source, "SLURM_SUBMIT_DIR") {
		b.exports = append(b.exports, `SLURM_SUBMIT_DIR="$PWD"`)
	}
	var lines []string
	if b.exports != nil {
		lines = append(lines, "export "+strings.Join(b.exports, " "))
	}
	if usesArguments().MatchString(source) {
		b.note("if sbatch was given arguments for the script, start `run` with `set -- ARGUMENTS`")
		if b.job.find("sweep") != nil {
			lines = append(lines, "set -- # or the trial's values would be the script's arguments")
		}
	}
	if !slices.ContainsFunc(s.file.Stmts, func(n *syntax.Stmt) bool { return s.cuts[n.Pos().Offset()] < n.End().Offset() }) && err == nil {
		b.setRun("")
		return
	}
	b.setRun(script(append(lines, lenient(strings.TrimSpace(s.String())))...))
}

// harmless commands do the same wherever and however often they run.
var harmless = strings.Fields("echo printf date hostname pwd set cd mkdir nvidia-smi env printenv which ulimit")

// takeModules moves the modules that the script starts by loading, so that a check can try them. Later ones work where they are.
func (b *batch) takeModules(s *body) (modules []string) {
	for _, c := range s.calls {
		words := s.words(c.args)[:len(c.args)]
		if slices.Contains(harmless, words[0]) {
			continue
		}
		if c.statement == nil || c.statement.Redirs != nil || len(words) < 2 || words[0] != "module" && words[0] != "ml" ||
			slices.Contains(words, "") || strings.Contains(s.source[:c.statement.End().Offset()], "MODULEPATH") {
			break
		}
		switch rest := strings.Join(words[1:], " "); {
		case rest == "list":
			continue
		case modules == nil && (strings.HasSuffix(rest, "purge") || rest == "reset"): // it would undo those that move
			b.lose(int(c.statement.Pos().Line()), "%s %s: the job starts with a login's modules; purge them in the target's setup if they are in the way", words[0], rest)
		case (words[1] == "load" || words[1] == "add") && !strings.Contains(rest, " -"):
			modules = append(modules, words[2:]...)
		case words[0] == "ml" && !strings.Contains(" "+rest, " -") && !slices.Contains(strings.Fields("purge reset use unload swap restore"), words[1]):
			modules = append(modules, words[1:]...)
		default:
			return modules
		}
		end := c.statement.End().Offset()
		if strings.HasPrefix(s.source[end:], "\n") {
			end++
		}
		s.cuts[c.statement.Pos().Offset()] = end
	}
	return modules
}

// idleSrunOption matches the options that change nothing about which processes run.
var idleSrunOption = text.Pattern(`^(-[ulK]|--(unbuffered|label|kill-on-bad-exit|cpu[-_]bind=|wait=|export=ALL$|cpus-per-task=).*)$`)

var (
	repeatable  = append(strings.Fields("module ml source . conda mamba scontrol head tail expr"), harmless...)
	variesByRun = text.Pattern("(\\$\\(|`)\\s*(hostname|date)|\\$\\{?RANDOM")
)

// mayRepeatAround reports whether every process can run the rest of the script. One that picks a port, say, must run once.
func (s *body) mayRepeatAround(step int) bool {
	for i, c := range s.calls {
		if i != step && !slices.Contains(repeatable, c.args[0].Lit()) || c.statement != nil && slices.ContainsFunc(c.statement.Redirs, writesFile) {
			return false
		}
	}
	return !slices.ContainsFunc(strings.Split(s.source, "\n"), func(line string) bool {
		return variesByRun().MatchString(line) && !strings.HasPrefix(strings.TrimSpace(line), "echo ")
	})
}

func writesFile(r *syntax.Redirect) bool {
	return slices.Contains([]syntax.RedirOperator{syntax.RdrOut, syntax.AppOut, syntax.RdrAll, syntax.AppAll}, r.Op) && r.Word.Lit() != "/dev/null"
}

// readTasks lets sortie start the tasks of a script's one srun. A script that
// uses its allocation in any other way keeps it, and runs once as under sbatch.
func (b *batch) readTasks(s *body, size shape) {
	var steps []int
	for i, c := range s.calls {
		if c.args[0].Lit() == "srun" {
			steps = append(steps, i)
		}
	}
	// program finds the first word after srun's options, or gives 0 if they matter.
	program := func(c call) int {
		at := 1 + slices.IndexFunc(c.args[1:], func(w *syntax.Word) bool {
			return !idleSrunOption().MatchString(s.source[w.Pos().Offset():w.End().Offset()])
		})
		if first := s.source[c.args[at].Pos().Offset():]; first[0] == '-' {
			return 0
		}
		return at
	}
	tasks, isMPI := size.nodes*size.tasksPerNode, usesMPI().MatchString(s.source)
	switch {
	case tasks == 1 || size.nodes == 1 && steps == nil && !isMPI:
		for i, name := range []string{"SLURM_NTASKS", "SLURM_CPUS_PER_TASK"} { // sortie asks for one task with all the CPUs
			if strings.Contains(s.source, name) {
				b.exports = append(b.exports, fmt.Sprint(name, "=", []int{tasks, max(1, size.cpusPerTask)}[i]))
			}
		}
	case len(steps) == 1 && !isMPI && !size.uneven && s.calls[steps[0]].statement != nil && program(s.calls[steps[0]]) > 0 && s.mayRepeatAround(steps[0]):
		b.job.set("num_nodes", aboveOne(size.nodes))
		b.job.set("procs_per_node", aboveOne(size.tasksPerNode))
		b.exports = append(b.exports, "SLURM_PROCID=$SORTIE_INDEX SLURM_NTASKS=$SORTIE_COUNT SLURM_NODEID=$SORTIE_NODE_RANK",
			fmt.Sprintf("SLURM_LOCALID=$((SORTIE_INDEX %% %d)) SLURM_NTASKS_PER_NODE=%[1]d SLURM_CPUS_PER_TASK=%d", size.tasksPerNode, max(1, size.cpusPerTask)))
		b.lose(int(s.calls[steps[0]].args[0].Pos().Line()), "srun: sortie starts the %d processes, without MPI, and each runs all of `run`", tasks)
	default:
		b.passOn("nodes", "ntasks", "ntasks-per-node")
		b.flag("--sbatch-option", fmt.Sprint("--cpus-per-task=", cmp.Or(size.cpusPerTask, 1)))
		b.note("the script starts its own tasks, so it needs this target, whose options give it the same allocation as before")
		return
	}
	for _, i := range steps {
		c := &s.calls[i]
		if at := program(*c); at > 0 {
			s.cut(c.args[0].Pos(), c.args[at].Pos())
			c.args = c.args[at:]
		} else {
			b.note("srun stays in the script for its options, so the job runs only on Slurm")
		}
	}
}
