package yamlfile

import (
	"sort"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
)

var errorPrefix = text.Pattern(`^yaml: (line \d+: )?`)

// syntaxFixes goes by a part of the parser's message. The first that fits is taken.
var syntaxFixes = []struct{ cause, fix string }{
	{
		cause: "mapping values are not allowed",
		fix:   "check this line's indentation; a value that holds ': ' needs quotes, or a line of its own after |",
	},
	{cause: "unexpected end of stream", fix: "close the quote"},
	{cause: "escape", fix: "inside double quotes a backslash must be doubled; use single quotes"},
	{cause: "hexdecimal", fix: "inside double quotes a backslash must be doubled; use single quotes"},
	{cause: "expected ','", fix: "close the bracket; inside [ ] or { }, a value such as ${HOME} needs quotes"},
	{cause: "could not find expected ':'", fix: "write `key: value`, with a space after the colon"},
	{cause: "max depth", fix: "nest it less deeply"},
	{cause: "cannot start any token", fix: "put quotes around a value that starts with @, % or `"},
	{cause: "anchor", fix: "put quotes around a value that starts with * or &"},
}

func fixForSyntax(cause string) string {
	for _, known := range syntaxFixes {
		if strings.Contains(cause, known.cause) {
			return known.fix
		}
	}
	return "check this line's indentation, and put quotes around the whole of a value that starts with a quote or a bracket"
}

// syntaxProblem explains an error of the parser's.
func syntaxProblem(name, source string, err error) problem.Problem {
	cause := causeOf(err)
	number, line := failingLine(source, cause)
	indent := strings.TrimSuffix(line, strings.TrimLeft(line, " \t"))
	if strings.Contains(indent, "\t") {
		return problem.Errorf(problem.BadYAML, "%s:%d: this line is indented with a tab", name, number).
			WithFix("indent with spaces")
	}
	line = strings.TrimSpace(line)
	if strings.HasPrefix(line, "```") {
		return problem.Errorf(problem.BadYAML, "%s:%d: this line is a Markdown code fence", name, number).
			WithFix("remove the ``` lines that were copied with the text")
	}
	return problem.Errorf(problem.BadYAML, "%s:%d: %s, in `%.80s`", name, number, cause, line).
		WithFix("%s", fixForSyntax(cause))
}

// causeOf returns the parser's message without its line number.
func causeOf(err error) string { return errorPrefix().ReplaceAllString(err.Error(), "") }

// failingLine returns the last line of the shortest part of the file that fails for this cause.
// The parser's own line number is often that of the start of the enclosing block.
func failingLine(source, cause string) (number int, line string) {
	lines := strings.SplitAfter(source, "\n")
	at := sort.Search(len(lines)-1, func(i int) bool {
		_, err := parseAll(strings.Join(lines[:i+1], ""))
		return err != nil && causeOf(err) == cause
	})
	return at + 1, lines[at]
}
