package files

import "strings"

// A Pattern picks paths as a line of .gitignore does.
type Pattern struct {
	rule rule
}

// ParsePattern reads one, in which a # or a ! at the start is an ordinary character. It fails only if it is empty.
func ParsePattern(s string) (p Pattern, ok bool) {
	if strings.HasPrefix(s, "#") || strings.HasPrefix(s, "!") {
		s = `\` + s
	}
	if rest, isRelative := strings.CutPrefix(s, "./"); isRelative {
		s = "/" + rest
	}
	p.rule, ok = parseRule(s)
	return p, ok
}

// Matches reports whether the pattern picks a file, or one of the folders above it.
func (p Pattern) Matches(file string) bool {
	segments := strings.Split(file, "/")
	deepest := len(segments)
	if p.rule.dirOnly {
		deepest--
	}
	for depth := 1; depth <= deepest; depth++ {
		if p.rule.matches(segments[:depth]) {
			return true
		}
	}
	return false
}
