package preflight

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
)

// A word is an argument. Its text is what is known of it before it runs.
type word struct {
	text string
	// variables lists those that it expands; fixed is set if it expands nothing at all.
	variables []string
	fixed     bool
}

// A call is a simple command.
type call struct {
	words []word
	// always is set if nothing in its script decides whether it runs.
	always     bool
	redirected bool
	// findsProjectUntouched is set by reviewCalls if the call always runs, and nothing can have made a file before it.
	findsProjectUntouched bool
}

// name returns the program that a call runs, or "" if that is known only when it runs.
func (c call) name() string {
	if len(c.words) == 0 || !c.words[0].fixed {
		return ""
	}
	return c.words[0].text
}

func (c call) isShell() bool { return shellName().MatchString(path.Base(c.name())) }

func (c call) isSource() bool { return c.name() == "source" || c.name() == "." }

// A script is what can be told about a command without running it.
type script struct {
	calls []call
	// reads lists the variables that it expands with no fallback, and sets those that it assigns.
	reads, sets []string
	// written lists the files that it redirects output into.
	written []string
	// substitutes is set if it runs commands to make arguments.
	substitutes bool
}

func parseCommand(c plan.Command) (script, error) {
	if c.Script != "" {
		return parseScript(c.Script)
	}
	only := call{always: true}
	for _, w := range c.Words {
		only.words = append(only.words, word{text: string(w), fixed: true})
	}
	return script{calls: []call{only}}, nil
}

// assigners are the builtins whose arguments are the names of variables that they set.
var assigners = []string{"read", "mapfile", "readarray", "getopts", "printf", "let"}

func parseScript(source text.Raw) (s script, err error) {
	file, err := syntax.NewParser().Parse(strings.NewReader(string(source)), "")
	if err != nil {
		return s, err
	}
	always := map[*syntax.Stmt]bool{}
	for _, stmt := range file.Stmts {
		markAlways(stmt, always)
	}

	syntax.Walk(file, func(node syntax.Node) bool {
		switch n := node.(type) {
		case *syntax.Stmt:
			s.addCall(call{words: wordsOf(n), always: always[n], redirected: len(n.Redirs) > 0})
		case *syntax.Redirect:
			if strings.Contains(n.Op.String(), ">") {
				s.written = append(s.written, path.Clean(parseWord(n.Word).text))
			}
		case *syntax.Assign:
			if n.Name != nil {
				s.sets = append(s.sets, n.Name.Value)
			}
		case *syntax.WordIter:
			s.sets = append(s.sets, n.Name.Value)
		case *syntax.BinaryArithm:
			if name, ok := n.X.(*syntax.Word); ok {
				s.sets = append(s.sets, name.Lit())
			}
		case *syntax.FuncDecl:
			s.sets = append(s.sets, n.Name.Value+"()")
		case *syntax.CmdSubst, *syntax.ProcSubst:
			s.substitutes = true
		case *syntax.ParamExp:
			s.addExpansion(n)
		}
		return true
	})
	return s, nil
}

// wordsOf returns a statement's words, if it is a simple command.
func wordsOf(stmt *syntax.Stmt) []word {
	expr, isCall := stmt.Cmd.(*syntax.CallExpr)
	if !isCall {
		return nil
	}
	var words []word
	for _, arg := range expr.Args {
		words = append(words, parseWord(arg))
	}
	return words
}

func (s *script) addCall(c call) {
	if len(c.words) > 0 || c.redirected {
		s.calls = append(s.calls, c)
	}
	if slices.Contains(assigners, c.name()) {
		for _, w := range c.words[1:] {
			s.sets = append(s.sets, w.text)
		}
	}
}

func (s *script) addExpansion(p *syntax.ParamExp) {
	if p.Param == nil || !text.IsIdentifier(p.Param.Value) {
		return
	}
	if hasFallback(p) { // The author has thought of its being unset, so it counts as set.
		s.sets = append(s.sets, p.Param.Value)
	} else {
		s.reads = append(s.reads, p.Param.Value)
	}
}

func hasFallback(p *syntax.ParamExp) bool {
	return p.Exp != nil && strings.ContainsAny(p.Exp.Op.String(), "-=+?")
}

// markAlways marks a statement and those of its parts that run whenever the script gets that far.
func markAlways(stmt *syntax.Stmt, always map[*syntax.Stmt]bool) {
	always[stmt] = !stmt.Negated && !stmt.Background
	if pair, ok := stmt.Cmd.(*syntax.BinaryCmd); ok && pair.Op != syntax.OrStmt {
		markAlways(pair.X, always)
		if pair.Op != syntax.AndStmt || !isTest(pair.X) {
			markAlways(pair.Y, always)
		}
	}
}

// testCommands are those whose failure is an answer, and not a fault.
var testCommands = []string{"[", "test", "command", "type", "which"}

// isTest reports whether a statement may be there to decide whether the next one runs.
func isTest(stmt *syntax.Stmt) bool {
	expr, isCall := stmt.Cmd.(*syntax.CallExpr)
	if !isCall {
		return true
	}
	return len(expr.Args) > 0 && slices.Contains(testCommands, expr.Args[0].Lit())
}

func parseWord(w *syntax.Word) word {
	parsed := word{fixed: true}
	for _, part := range w.Parts {
		if literal, ok := part.(*syntax.Lit); ok && isPattern(literal.Value) {
			parsed.fixed = false
		}
		parsed.add(part)
	}
	return parsed
}

// isPattern reports whether a shell may expand text that is outside quotes. A lone [ is the command.
func isPattern(literal string) bool {
	return literal != "[" && strings.ContainsAny(literal, "*?[{~")
}

// add appends a part to a word. A ? stands for text that cannot be known.
func (w *word) add(part syntax.WordPart) {
	switch p := part.(type) {
	case *syntax.Lit:
		w.text += p.Value
		if strings.Contains(p.Value, `\`) {
			w.fixed = false
		}
	case *syntax.SglQuoted:
		w.text += p.Value
	case *syntax.DblQuoted:
		for _, inner := range p.Parts {
			w.add(inner)
		}
	case *syntax.ParamExp:
		w.fixed = false
		if p.Param != nil && !hasFallback(p) {
			w.variables = append(w.variables, p.Param.Value)
		} else {
			w.text += "?"
		}
	default:
		w.fixed = false
		w.text += "?"
	}
}

// readsOtherCode reports whether the script sources or evaluates more than a virtual environment's activation.
func (s script) readsOtherCode() bool {
	return slices.ContainsFunc(s.calls, func(c call) bool {
		sources := c.isSource() && len(c.words) > 1
		return c.name() == "eval" || sources && !strings.HasSuffix(c.words[1].text, "/activate")
	})
}

// onlyActivates reports whether a setup step does nothing but choose an
// environment that is already on the target, so that trying it early is harmless.
func (s script) onlyActivates() bool {
	for _, c := range s.calls {
		if !c.isActivation() {
			return false
		}
	}
	return !s.substitutes
}

func (c call) isActivation() bool {
	if c.redirected || len(c.words) < 2 {
		return false
	}
	argument := c.words[1].text
	switch c.name() {
	case "module", "ml", "unset":
		return true
	case "conda":
		return argument == "activate"
	case "source", ".":
		isOutside := strings.HasPrefix(argument, "/") || strings.HasPrefix(argument, "~")
		activates := strings.HasSuffix(argument, "/activate") || strings.HasSuffix(argument, "/conda.sh")
		return isOutside && activates
	}
	return false
}
