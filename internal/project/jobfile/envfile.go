package jobfile

import (
	"strconv"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
)

const (
	maxEnvFileBytes    = 1 << 20
	maxEnvFileProblems = 20
)

// readEnvFile reads NAME=value lines. Quotes around a value are dropped, and nothing expands.
func readEnvFile(path string) (envs []plan.Env, problems problem.List) {
	data, err := text.ReadFile(path, maxEnvFileBytes)
	if err != nil {
		return nil, problem.From(err)
	}
	content, err := text.DecodeStrictly(path, data)
	if err != nil {
		return nil, problem.From(err)
	}
	for i, line := range strings.Split(content, "\n") {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "#") {
			continue
		}
		if len(problems) == maxEnvFileProblems { // it is some other kind of file
			break
		}
		set(&problems, path+":"+strconv.Itoa(i+1), line, parseEnvLine, func(v plan.Env) { envs = append(envs, v) })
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
