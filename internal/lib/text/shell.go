package text

import (
	"strings"
)

var (
	plainWord  = Pattern(`^[A-Za-z0-9_@%+=:,./-]+$`)
	identifier = Pattern(`^[A-Za-z_][A-Za-z0-9_]*$`)
)

// Quote returns the words as a POSIX shell must be given them.
func Quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if plainWord().MatchString(word) {
			quoted[i] = word
		} else {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

// IsIdentifier reports whether name can be a shell variable.
func IsIdentifier(name string) bool { return identifier().MatchString(name) }

// CommandLines returns a script's lines, trimmed, less the empty ones and the comments.
func CommandLines(script string) (commands []string) {
	for line := range strings.Lines(script) {
		line = strings.TrimSpace(line)
		if line != "" && line[0] != '#' {
			commands = append(commands, line)
		}
	}
	return commands
}
