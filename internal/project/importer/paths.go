package importer

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	stores "github.com/sortie/sortie/internal/store/all"
)

// Other launchers put files at any path of a machine that is the job's alone. A job that has no root cannot,
// so this file gives those files a place, and rewrites the commands that name them.

// A move says that what the source has at a path now lies in a variable's folder, or below it.
type move struct {
	from            string
	variable, below string
}

// projectVariable is set by the job file to the folder that the job starts in, for scripts that leave that.
const projectVariable = "JOB_WORKDIR"

// addMove records a move for each way to write its path.
func (c *conversion) addMove(m move) {
	m.from = path.Clean(m.from)
	if !isAbsolute(m.from) || m.from == "/" || m.from == "~" {
		return
	}
	c.moves = append(c.moves, m)
	if inHome, ok := strings.CutPrefix(m.from, "~/"); ok {
		for _, home := range []string{"$HOME/", "${HOME}/"} {
			c.moves = append(c.moves, move{from: home + inHome, variable: m.variable, below: m.below})
		}
	}
	// One path may lie inside another.
	slices.SortStableFunc(c.moves, func(a, b move) int { return cmp.Compare(len(b.from), len(a.from)) })
}

const pathIsGone = "the path %s: %s; the job's commands and `envs` are rewritten for that, but not your code"

// addInput makes an input of what another launcher copies to a path on each node.
func (c *conversion) addInput(mount *value, from string) {
	inputs := c.job.at("inputs")
	name := inputs.freeName(path.Base(mount.key), "data")
	variable := plan.InputVariable(name)
	switch {
	case from == "" || strings.Contains(from, "://") && !stores.IsInput(from):
		mount.drop("sortie cannot fetch this, so the job has nothing at that path; see `inputs`")
	case path.Clean(from) == ".":
		c.addMove(move{from: mount.key, variable: projectVariable})
		c.lose(mount.line, pathIsGone, mount.key, "the job starts in the project, wherever that lies")
	case !isAbsolute(mount.key):
		inputs.at(name).set("from", from)
		inputs.at(name).set("at", path.Clean(mount.key))
		c.note("%s is read-only for the job", mount.key)
	default:
		inputs.set(name, from)
		c.addMove(move{from: mount.key, variable: variable})
		c.lose(mount.line, pathIsGone, mount.key, "the job finds "+from+", read-only, at $"+variable)
	}
}

// addOutput gives a folder for results the place of a bucket that another launcher makes and mounts.
// It returns the command that makes the folder.
func (c *conversion) addOutput(mount *value) (command string) {
	mount.skip()
	if !isAbsolute(mount.key) {
		c.lose(mount.line, "the bucket at %s: it is a folder of the project, which starts empty and comes home", mount.key)
		return text.Quote("mkdir", "-p", "--", mount.key)
	}
	name := c.outputs.freeName(path.Base(mount.key), "results")
	c.outputs.set(name, mount.key)
	c.addMove(move{from: mount.key, variable: "SORTIE_OUTPUT", below: "/" + name})
	c.lose(mount.line, pathIsGone, mount.key, "in place of the bucket, $SORTIE_OUTPUT/"+name+" starts empty and comes home")
	return `mkdir -p "$SORTIE_OUTPUT/` + name + `"`
}

// moveAt returns the move whose whole path starts at an offset of s.
func (c *conversion) moveAt(s string, offset int) (found move, ok bool) {
	const space = " \t\n"
	before := s[:offset]
	startsPath := offset == 0 || strings.ContainsAny(before[offset-1:], space+`"'=:,([<>`) || strings.HasSuffix(before, ":-")
	if !startsPath {
		return move{}, false
	}
	for _, m := range c.moves {
		after, hasPath := strings.CutPrefix(s[offset:], m.from)
		if hasPath && (after == "" || strings.ContainsAny(after[:1], space+"/\"'`:,;)]}|&\\")) {
			return m, true
		}
	}
	return move{}, false
}

// replaceMoves replaces each moved path in s with what rewrite returns for it.
func (c *conversion) replaceMoves(s string, rewrite func(m move, offset int) string) string {
	var b strings.Builder
	for offset := 0; offset < len(s); {
		m, ok := c.moveAt(s, offset)
		if !ok {
			b.WriteByte(s[offset])
			offset++
			continue
		}
		b.WriteString(rewrite(m, offset))
		offset += len(m.from)
	}
	return b.String()
}

// relocateEnvs rewrites the moved paths in the values under `envs`.
func (c *conversion) relocateEnvs() {
	for _, env := range c.job.at("envs").entries {
		value, isText := env.value.(string)
		if !isText {
			continue
		}
		env.value = c.replaceMoves(value, func(m move, _ int) string {
			if m.variable == projectVariable {
				return "${PWD}"
			}
			return "${" + m.variable + "}" + m.below
		})
	}
}

// relocate rewrites the moved paths in a script, so that each is still a part of the same word.
func (c *conversion) relocate(script string) string {
	file, err := syntax.NewParser(syntax.KeepComments(true)).Parse(strings.NewReader(script), "")
	return c.replaceMoves(script, func(m move, offset int) string {
		quotes := expandsNothing
		if err == nil {
			quotes = quotingAt(file, uint(offset))
		}
		if quotes == expandsNothing {
			c.lose(noLine, "%s stays in a script where sortie cannot rewrite it; write $%s%s there", m.from, m.variable, m.below)
		}
		if quotes == expandsNothing || quotes == startsNoPath {
			return m.from
		}

		if m.variable == projectVariable {
			c.job.at("envs").put(projectVariable, "${PWD}")
		}
		switch quotes {
		case inDoubleQuotes:
			return "${" + m.variable + "}" + m.below
		case inSingleQuotes:
			return `'"$` + m.variable + `"'` + m.below
		}
		return `"$` + m.variable + `"` + m.below
	})
}

// A quoting says how the shell reads the text at some place in a script.
type quoting int

const (
	unquoted quoting = iota
	inDoubleQuotes
	inSingleQuotes
	// expandsNothing is for a here-document whose delimiter is quoted.
	expandsNothing
	// startsNoPath is for a comment, and for the rest of a word, as in "$out"/data.
	startsNoPath
)

// quotingAt returns the quoting of the innermost part of a script that holds an offset.
func quotingAt(file *syntax.File, offset uint) quoting {
	found := unquoted
	followsQuote := false
	syntax.Walk(file, func(node syntax.Node) bool {
		if node == nil {
			return true
		}
		part, inner, isQuote := quotingOf(node)
		if part != nil && part.Pos().Offset() <= offset && offset < part.End().Offset() {
			found = inner
		}
		followsQuote = followsQuote || isQuote && node.End().Offset() == offset
		return true
	})
	if followsQuote {
		return startsNoPath
	}
	return found
}

// quotingOf returns the part of a node, if any, that has a quoting of its own, and whether that part is in quotes.
func quotingOf(node syntax.Node) (part syntax.Node, inner quoting, isQuote bool) {
	switch n := node.(type) {
	case *syntax.Comment:
		return n, startsNoPath, false
	case *syntax.CmdSubst:
		return n, unquoted, false
	case *syntax.DblQuoted:
		return n, inDoubleQuotes, true
	case *syntax.SglQuoted:
		if n.Dollar {
			return n, expandsNothing, true
		}
		return n, inSingleQuotes, true
	case *syntax.Redirect:
		if n.Hdoc == nil {
			break
		}
		if delimiter := n.Word.Lit(); delimiter == "" || strings.Contains(delimiter, `\`) {
			return n.Hdoc, expandsNothing, false
		}
		return n.Hdoc, inDoubleQuotes, false
	}
	return nil, unquoted, false
}
