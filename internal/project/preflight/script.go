package preflight

import (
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
}

func (c call) name() string {
	if len(c.words) == 0 || !c.words[0].fixed {
		return ""
	}
	return c.words[0].text
}

// A script is what can be told about a command without running it.
type script struct {
	calls []call
	// reads lists the variables that it expands with no fallback, and sets those that it assigns.
	reads, sets []string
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

// Builtins whose arguments are the names of variables that they set.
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
			c := call{always: always[n], redirected: len(n.Redirs) > 0}
			if expr, ok := n.Cmd.(*syntax.CallExpr); ok {
				for _, arg := range expr.Args {
					c.words = append(c.words, parseWord(arg))
				}
			}
			if len(c.words) > 0 || c.redirected {
				s.calls = append(s.calls, c)
			}
			for i := 1; slices.Contains(assigners, c.name()) && i < len(c.words); i++ {
				s.sets = append(s.sets, c.words[i].text)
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
			switch {
			case n.Param == nil || !text.IsIdentifier(n.Param.Value):
			case hasFallback(n): // the author has thought of it
				s.sets = append(s.sets, n.Param.Value)
			default:
				s.reads = append(s.reads, n.Param.Value)
			}
		}
		return true
	})
	return s, nil
}

func hasFallback(p *syntax.ParamExp) bool {
	return p.Exp != nil && strings.ContainsAny(p.Exp.Op.String(), "-=+?")
}

func markAlways(stmt *syntax.Stmt, always map[*syntax.Stmt]bool) {
	always[stmt] = !stmt.Negated && !stmt.Background
	if pair, ok := stmt.Cmd.(*syntax.BinaryCmd); ok && pair.Op != syntax.OrStmt {
		markAlways(pair.X, always)
		if pair.Op != syntax.AndStmt || !isTest(pair.X) {
			markAlways(pair.Y, always)
		}
	}
}

func isTest(stmt *syntax.Stmt) bool {
	expr, isCall := stmt.Cmd.(*syntax.CallExpr)
	return !isCall || len(expr.Args) > 0 && slices.Contains([]string{"[", "test", "command", "type", "which"}, expr.Args[0].Lit())
}

func parseWord(w *syntax.Word) word {
	parsed := word{fixed: true}
	var add func(parts []syntax.WordPart, quoted bool)
	add = func(parts []syntax.WordPart, quoted bool) {
		for _, part := range parts {
			switch p := part.(type) {
			case *syntax.Lit:
				parsed.text += p.Value
				parsed.fixed = parsed.fixed && !strings.Contains(p.Value, `\`) && (quoted || p.Value == "[" || !strings.ContainsAny(p.Value, "*?[{~"))
			case *syntax.SglQuoted:
				parsed.text += p.Value
			case *syntax.DblQuoted:
				add(p.Parts, true)
			case *syntax.ParamExp:
				if parsed.fixed = false; p.Param != nil && !hasFallback(p) {
					parsed.variables = append(parsed.variables, p.Param.Value)
				} else {
					parsed.text += "?"
				}
			default:
				parsed.fixed, parsed.text = false, parsed.text+"?"
			}
		}
	}
	add(w.Parts, false)
	return parsed
}

// readsOtherCode reports whether the script sources or evaluates more than a virtual environment's activation.
func (s script) readsOtherCode() bool {
	return slices.ContainsFunc(s.calls, func(c call) bool {
		sources := (c.name() == "source" || c.name() == ".") && len(c.words) > 1
		return c.name() == "eval" || sources && !strings.HasSuffix(c.words[1].text, "/activate")
	})
}

// onlyActivates reports whether a setup step does nothing but choose an
// environment that is already on the target, so that trying it early is harmless.
func (s script) onlyActivates() bool {
	return !s.substitutes && !slices.ContainsFunc(s.calls, func(c call) bool {
		if c.redirected || len(c.words) < 2 {
			return true
		}
		switch argument := c.words[1]; c.name() {
		case "module", "ml", "unset":
			return false
		case "conda":
			return argument.text != "activate"
		case "source", ".":
			outside := strings.HasPrefix(argument.text, "/") || strings.HasPrefix(argument.text, "~")
			return !outside || !strings.HasSuffix(argument.text, "/activate") && !strings.HasSuffix(argument.text, "/conda.sh")
		}
		return true
	})
}
