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
		if len(problems) == maxEnvFileProblems { // It is some other kind of file.
			break
		}
		where := path + ":" + strconv.Itoa(i+1)
		if env, ok := parseGiven(&problems, where, line, parseEnvLine); ok {
			envs = append(envs, env)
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
		const fix = "close the quote at the end of the same line"
		return plan.Env{}, badValue(fix, "the value of %s is only partly in quotes", pair[1])
	}
	doubleQuoted, singleQuoted, bare := value[1], value[2], value[3] // At most one of them is set.
	return ParseEnv(pair[1] + "=" + quotedQuote.Replace(doubleQuoted) + singleQuoted + bare)
}
