package yamlfile

import (
	"sort"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
)

var (
	errorPrefix = text.Pattern(`^yaml: (line \d+: )?`)
	// syntaxFixes goes by the parser's message; the first that fits is taken.
	syntaxFixes = [][2]string{
		{"mapping values are not allowed", "check this line's indentation; a value that holds ': ' needs quotes, or a line of its own after |"},
		{"unexpected end of stream", "close the quote"},
		{"escape", "inside double quotes a backslash must be doubled; use single quotes"},
		{"hexdecimal", "inside double quotes a backslash must be doubled; use single quotes"},
		{"expected ','", "close the bracket; inside [ ] or { }, a value such as ${HOME} needs quotes"},
		{"could not find expected ':'", "write `key: value`, with a space after the colon"},
		{"max depth", "nest it less deeply"},
		{"cannot start any token", "put quotes around a value that starts with @, % or `"},
		{"anchor", "put quotes around a value that starts with * or &"},
		{"", "check this line's indentation, and put quotes around the whole of a value that starts with a quote or a bracket"},
	}
)

// syntaxProblem finds the line by itself, as the shortest part of the file that
// fails in the same way: the parser often names the start of the enclosing block.
func syntaxProblem(name, source string, err error) problem.Problem {
	lines := strings.SplitAfter(source, "\n")
	at := sort.Search(len(lines)-1, func(i int) bool {
		_, partErr := parseAll(strings.Join(lines[:i+1], ""))
		return partErr != nil && errorPrefix().ReplaceAllString(partErr.Error(), "") == errorPrefix().ReplaceAllString(err.Error(), "")
	})
	cause, line := errorPrefix().ReplaceAllString(err.Error(), ""), []rune(strings.TrimSpace(lines[at]))
	if indent := lines[at][:len(lines[at])-len(strings.TrimLeft(lines[at], " \t"))]; strings.Contains(indent, "\t") {
		return problem.Errorf(problem.BadYAML, "%s:%d: this line is indented with a tab", name, at+1).WithFix("indent with spaces")
	}
	if strings.HasPrefix(string(line), "```") {
		return problem.Errorf(problem.BadYAML, "%s:%d: this line is a Markdown code fence", name, at+1).WithFix("remove the ``` lines that were copied with the text")
	}
	p := problem.Errorf(problem.BadYAML, "%s:%d: %s, in `%s`", name, at+1, cause, string(line[:min(len(line), 80)]))
	for i := 0; p.Fix == ""; i++ {
		if strings.Contains(cause, syntaxFixes[i][0]) {
			p.Fix = syntaxFixes[i][1]
		}
	}
	return p
}
