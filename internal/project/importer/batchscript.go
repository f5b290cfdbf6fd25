package importer

import (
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
	// exportsAt holds the offsets of the commands that export a variable.
	exportsAt []uint
	// readsOwnName is set if the script expands $0, and readsArguments if it expands any of its arguments.
	readsOwnName, readsArguments bool
}

// A call is a simple command.
type call struct {
	args []*syntax.Word
	// statement is set if the command is a whole statement at the script's top level.
	statement *syntax.Stmt
}

// name returns the call's first word, or "" if that has quotes or variables.
func (c call) name() string { return c.args[0].Lit() }

func (c call) line() int { return int(c.args[0].Pos().Line()) }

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
			s.addAssignment(n, assigned)
		case *syntax.Stmt:
			s.addCall(n)
		case *syntax.DeclClause:
			s.exportsAt = append(s.exportsAt, n.Pos().Offset())
		case *syntax.ParamExp:
			s.addExpansion(n)
		}
		return true
	})
	return s, nil
}

// addAssignment updates s.known. assigned holds the names that have been set before.
func (s *body) addAssignment(a *syntax.Assign, assigned map[string]bool) {
	if a.Name == nil || a.Value == nil {
		return
	}
	name := a.Name.Value
	value, ok := s.text(a.Value.Parts)
	if ok && !a.Append && !assigned[name] {
		s.known[name] = value
	} else {
		delete(s.known, name)
	}
	assigned[name] = true
}

func (s *body) addCall(statement *syntax.Stmt) {
	expr, ok := statement.Cmd.(*syntax.CallExpr)
	if !ok || len(expr.Args) == 0 {
		return
	}
	c := call{args: expr.Args}
	if slices.Contains(s.file.Stmts, statement) && !statement.Background && !statement.Negated {
		c.statement = statement
	}
	s.calls = append(s.calls, c)
}

var argumentName = text.Pattern(`^[1-9@*#]`)

func (s *body) addExpansion(p *syntax.ParamExp) {
	if p.Param == nil {
		return
	}
	name := p.Param.Value
	s.readsOwnName = s.readsOwnName || name == "0" || name == "BASH_SOURCE"
	s.readsArguments = s.readsArguments || argumentName().MatchString(name)
}

// sourceOf returns a piece of the script as it is written.
func (s *body) sourceOf(node syntax.Node) string {
	return s.source[node.Pos().Offset():node.End().Offset()]
}

var plainReference = text.Pattern(`^\$(\w+|\{\w+\})$`)

// text returns the value of a word, if that is known before the job runs.
func (s *body) text(parts []syntax.WordPart) (value string, ok bool) {
	for _, part := range parts {
		piece, known := s.textOfPart(part)
		if !known {
			return "", false
		}
		value += piece
	}
	return value, true
}

func (s *body) textOfPart(part syntax.WordPart) (value string, ok bool) {
	switch p := part.(type) {
	case *syntax.Lit:
		return p.Value, !strings.ContainsAny(p.Value, `\*?`)
	case *syntax.SglQuoted:
		return p.Value, !p.Dollar
	case *syntax.DblQuoted:
		return s.text(p.Parts)
	case *syntax.ParamExp:
		if plainReference().MatchString(s.sourceOf(p)) {
			value, ok = s.known[p.Param.Value]
		}
	}
	return value, ok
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

// isCut reports whether the start of a call has been cut.
func (s *body) isCut(c call) bool {
	_, isCut := s.cuts[c.args[0].Pos().Offset()]
	return isCut
}

// cutStatement cuts a statement, with the end of its line if nothing else is on it.
func (s *body) cutStatement(statement *syntax.Stmt) {
	end := statement.End().Offset()
	if strings.HasPrefix(s.source[end:], "\n") {
		end++
	}
	s.cuts[statement.Pos().Offset()] = end
}

// hasCommands reports whether any statement is left after the cuts.
func (s *body) hasCommands() bool {
	return slices.ContainsFunc(s.file.Stmts, func(n *syntax.Stmt) bool { return s.cuts[n.Pos().Offset()] < n.End().Offset() })
}

func (s *body) String() string {
	var b strings.Builder
	done := uint(0)
	for _, from := range slices.Sorted(maps.Keys(s.cuts)) {
		b.WriteString(s.source[done:max(done, from)])
		done = s.cuts[from]
	}
	return b.String() + s.source[done:]
}

// readBody makes the job's `run` of the script's commands, less those that other keys of the job file replace.
func (b *batch) readBody(source string) {
	size := b.readShape()
	s, parseErr := parseBody(source)
	if parseErr != nil {
		b.note("the script is kept as it is, since bash may not be able to read it: %v", parseErr)
		s = &body{source: source, file: &syntax.File{}}
	}
	if b.takeTasks(s, size) {
		b.readResources(size)
		b.takeSoftware(s)
		if strings.Contains(source, "SLURM_SUBMIT_DIR") { // Only Slurm targets set it.
			b.exports = append(b.exports, `SLURM_SUBMIT_DIR="$PWD"`)
		}
	} else {
		b.keepAllocation(size)
	}
	b.reviewFiles(s)
	if s.readsArguments {
		b.note("if sbatch was given arguments for the script, start `run` with `set -- ARGUMENTS`")
	}

	if parseErr == nil && !s.hasCommands() {
		b.setRun("")
		return
	}
	b.setRun(script(append(b.preamble(), lenient(strings.TrimSpace(s.String())))...))
}

// takeSoftware moves a script's modules, and for a portable import its container, to keys of the job file.
func (b *batch) takeSoftware(s *body) {
	modules := b.takeModules(s)
	if b.takeContainer(s) { // The modules bring the engine, which runs outside.
		b.flag("--module", strings.Join(modules, ","))
	} else {
		b.job.at("environment").set("modules", modules)
	}
}

// preamble returns the lines that give a script the variables and the folder that it had under sbatch.
func (b *batch) preamble() (lines []string) {
	if b.exports != nil {
		lines = append(lines, "export "+strings.Join(b.exports, " "))
	}
	if b.chdir != "" {
		lines = append(lines, b.chdir)
	}
	return lines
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
		if !s.isPlainModuleCall(c, words) {
			break
		}
		rest := strings.Join(words[1:], " ")
		if rest == "list" {
			continue
		}
		purges := strings.HasSuffix(rest, "purge") || rest == "reset"
		if b.portable && purges && modules == nil { // It would undo those that move.
			const why = "the job starts with a login's modules; purge them in the target's setup if they are in the way"
			b.lose(int(c.statement.Pos().Line()), "%s %s: %s", words[0], rest, why)
			s.cutStatement(c.statement)
			continue
		}
		loaded, ok := loadedBy(words)
		if !ok {
			break
		}
		modules = append(modules, loaded...)
		s.cutStatement(c.statement)
	}
	return modules
}

// isPlainModuleCall reports whether a call is one of module or ml that would do the same before the script starts.
func (s *body) isPlainModuleCall(c call, words []string) bool {
	if len(words) < 2 || words[0] != "module" && words[0] != "ml" {
		return false
	}
	if c.statement == nil || c.statement.Redirs != nil || slices.Contains(words, "") {
		return false
	}
	// A module may read a variable, or set it again.
	end := c.statement.End().Offset()
	followsExport := len(s.exportsAt) > 0 && s.exportsAt[0] < end
	return !followsExport && !strings.Contains(s.source[:end], "MODULEPATH")
}

// otherModuleVerbs are the words after ml that name no module to load.
var otherModuleVerbs = strings.Fields("purge reset use unload swap restore")

// loadedBy returns the modules that a call of module or ml loads, if it does nothing else.
func loadedBy(words []string) (modules []string, ok bool) {
	hasOption := strings.Contains(" "+strings.Join(words[1:], " "), " -")
	switch {
	case hasOption:
		return nil, false
	case words[1] == "load" || words[1] == "add":
		return words[2:], true
	case words[0] == "ml" && !slices.Contains(otherModuleVerbs, words[1]):
		return words[1:], true
	}
	return nil, false
}
