package spec

import (
	"os"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/problem"
	"github.com/sortie/sortie/internal/text"
)

// readEnvFile reads NAME=value lines. Quotes around a value are dropped, and nothing expands.
func readEnvFile(path string) (envs []plan.Env, problems problem.List) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, problem.From(err)
	}
	for i, line := range strings.Split(text.Decode(data), "\n") {
		switch line, where := strings.TrimSpace(line), path+":"+strconv.Itoa(i+1); {
		case strings.HasPrefix(line, "#"):
		case strings.ContainsRune(line, 0):
			problems.Add(problem.Errorf("encoding", "%s: this line is UTF-16, as PowerShell's >> adds it, and those before it are not", where).WithFix("type it again in an editor, and save the file as UTF-8"))
			return nil, problems
		case !utf8.ValidString(line):
			problems.Add(problem.Warnf("encoding", "%s: this line is not UTF-8, and the job gets its bytes as they are", where).WithFix("save the file as UTF-8"))
			fallthrough
		default:
			set(&problems, where, line, parseEnvLine, func(v plan.Env) { envs = append(envs, v) })
		}
	}
	return envs, problems
}

var (
	envLine     = text.Pattern(`^(?:export\s+)?([^=\s]+)\s*=\s*(.*)$`)
	envValue    = text.Pattern(`^(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|([^"'].*?|))(?:\s+#.*)?$`)
	quotedQuote = strings.NewReplacer(`\"`, `"`, `\\`, `\`)
)

func parseEnvLine(line string) (plan.Env, error) {
	pair := envLine().FindStringSubmatch(line)
	if pair == nil {
		return plan.Env{}, badValue("write NAME=value", "this line sets nothing")
	}
	value := envValue().FindStringSubmatch(pair[2])
	if value == nil {
		return plan.Env{}, badValue("close the quote at the end of the same line", "the value of %s is only partly in quotes", pair[1])
	}
	return ParseEnv(pair[1] + "=" + quotedQuote.Replace(value[1]) + value[2] + value[3])
}
