package plan

import (
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
)

var reference = text.Pattern(`\$\$|\$\{[A-Za-z_][A-Za-z0-9_]*\}`)

// Literal makes a variable whose value does not expand.
func Literal(name, value string) Env {
	return Env{Name: name, Value: text.Raw(strings.ReplaceAll(value, "$", "$$"))}
}

// LiteralValue returns the value, and whether it refers to no other variable.
func (e Env) LiteralValue() (value string, isLiteral bool) {
	isLiteral = true
	value = e.Expand(strings.Clone, func(string) string {
		isLiteral = false
		return ""
	})
	return value, isLiteral
}

// Expand rewrites the value piece by piece: its plain text through literal, and
// the name in each ${NAME} through variable.
func (e Env) Expand(literal, variable func(string) string) string {
	var b strings.Builder
	value := string(e.Value)
	done := 0
	for _, at := range reference().FindAllStringIndex(value, -1) {
		b.WriteString(literal(value[done:at[0]]))
		if match := value[at[0]:at[1]]; match == "$$" {
			b.WriteString(literal("$"))
		} else {
			b.WriteString(variable(match[2 : len(match)-1]))
		}
		done = at[1]
	}
	return b.String() + literal(value[done:])
}
