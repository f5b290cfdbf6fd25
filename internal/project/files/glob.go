package files

import (
	"strings"
	"unicode"
)

// splitPattern cuts a pattern at its slashes, other than those inside [...].
func splitPattern(pattern string) (segments []string) {
	start := 0
	for i := 0; i < len(pattern); i++ {
		switch pattern[i] {
		case '[':
			width, _ := matchClass(pattern[i:], 0)
			i += max(0, width-1)
		case '/':
			segments, start = append(segments, pattern[start:i]), i+1
		case '\\':
			if i++; i < len(pattern) && pattern[i] == '/' {
				segments, start = append(segments, pattern[start:i-1]), i+1
			}
		}
	}
	return append(segments, pattern[start:])
}

// matchName matches one path segment against a git wildcard pattern, byte by byte as git does.
func matchName(pattern, name string) bool {
	return matchSequence(len(pattern), len(name),
		func(p int) bool { return pattern[p] == '*' },
		func(p, n int) (int, bool) {
			switch c := pattern[p]; c {
			case '[':
				width, ok := matchClass(pattern[p:], name[n])
				return p + width, ok
			case '\\':
				return p + 2, p+1 < len(pattern) && pattern[p+1] == name[n]
			default:
				return p + 1, c == '?' || c == name[n]
			}
		})
}

// matchPath matches a path's segments against a pattern's, in which ** stands for any number of them.
func matchPath(pattern, path []string) bool {
	return matchSequence(len(pattern), len(path),
		func(p int) bool { return pattern[p] == "**" },
		func(p, n int) (int, bool) { return p + 1, matchName(pattern[p], path[n]) })
}

// matchSequence is wildcard matching without recursion: only the last star ever has to take more.
func matchSequence(patternLen, inputLen int, isStar func(p int) bool, step func(p, n int) (next int, ok bool)) bool {
	p, n, afterStar, starTook := 0, 0, -1, 0
	for n < inputLen {
		if p < patternLen && isStar(p) {
			p++
			afterStar, starTook = p, n
			continue
		}
		if p < patternLen {
			if next, ok := step(p, n); ok {
				p, n = next, n+1
				continue
			}
		}
		if afterStar < 0 {
			return false
		}
		starTook++
		p, n = afterStar, starTook
	}
	for p < patternLen && isStar(p) {
		p++
	}
	return p == patternLen
}

var namedClasses = map[string]func(rune) bool{
	"alpha": unicode.IsLetter, "digit": unicode.IsDigit, "lower": unicode.IsLower, "upper": unicode.IsUpper,
	"space": unicode.IsSpace, "cntrl": unicode.IsControl, "print": unicode.IsPrint,
	"alnum":  func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) },
	"blank":  func(r rune) bool { return r == ' ' || r == '\t' },
	"graph":  func(r rune) bool { return r > ' ' && r < 0x7f },
	"punct":  func(r rune) bool { return unicode.IsPunct(r) || unicode.IsSymbol(r) },
	"xdigit": func(r rune) bool { return strings.ContainsRune("0123456789abcdefABCDEF", r) },
}

// matchClass matches c against the [...] that pattern starts with, and returns
// its width. One that is never closed has no width and matches nothing.
func matchClass(pattern string, c byte) (width int, ok bool) {
	i := 1
	negated := i < len(pattern) && (pattern[i] == '!' || pattern[i] == '^')
	if negated {
		i++
	}
	// next returns the character at i, which may be escaped.
	next := func() byte {
		if pattern[i] == '\\' && i+1 < len(pattern) {
			i++
		}
		i++
		return pattern[i-1]
	}
	for first := i; i < len(pattern); {
		if pattern[i] == ']' && i > first {
			return i + 1, ok != negated
		}
		if rest, named := strings.CutPrefix(pattern[i:], "[:"); named {
			if name, _, closed := strings.Cut(rest, "]"); closed && strings.HasSuffix(name, ":") {
				is, known := namedClasses[name[:len(name)-1]]
				if !known {
					return 0, false
				}
				ok, i = ok || c < 0x80 && is(rune(c)), i+len(name)+3
				continue
			}
		}
		low := next()
		high := low
		if i+1 < len(pattern) && pattern[i] == '-' && pattern[i+1] != ']' {
			i++
			high = next()
		}
		ok = ok || c == low || low <= c && c <= high
	}
	return 0, false
}
