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
			segments = append(segments, pattern[start:i])
			start = i + 1
		case '\\':
			i++
			if i < len(pattern) && pattern[i] == '/' {
				segments = append(segments, pattern[start:i-1])
				start = i + 1
			}
		}
	}
	return append(segments, pattern[start:])
}

// matchName matches one path segment against a git wildcard pattern, byte by byte as git does.
func matchName(pattern, name string) bool {
	isStar := func(p int) bool { return pattern[p] == '*' }
	step := func(p, n int) (next int, ok bool) {
		switch pattern[p] {
		case '[':
			width, ok := matchClass(pattern[p:], name[n])
			return p + width, ok
		case '\\':
			return p + 2, p+1 < len(pattern) && pattern[p+1] == name[n]
		case '?':
			return p + 1, true
		default:
			return p + 1, pattern[p] == name[n]
		}
	}
	return matchSequence(len(pattern), len(name), isStar, step)
}

// matchPath matches a path's segments against a pattern's, in which ** stands for any number of them.
func matchPath(pattern, segments []string) bool {
	isStar := func(p int) bool { return pattern[p] == "**" }
	step := func(p, n int) (next int, ok bool) { return p + 1, matchName(pattern[p], segments[n]) }
	return matchSequence(len(pattern), len(segments), isStar, step)
}

// matchSequence is wildcard matching without recursion: only the last star ever has to take more.
// step matches the pattern at p against the input at n, and returns where the pattern goes on.
func matchSequence(patternLen, inputLen int, isStar func(p int) bool, step func(p, n int) (next int, ok bool)) bool {
	var p, n int
	// After a mismatch, the pattern goes on from afterStar and the input from one past starEnd.
	var afterStar, starEnd int
	for n < inputLen {
		if p < patternLen && isStar(p) {
			p++
			afterStar = p
			starEnd = n
			continue
		}
		if p < patternLen {
			if next, ok := step(p, n); ok {
				p = next
				n++
				continue
			}
		}
		if afterStar == 0 { // there has been no star
			return false
		}
		starEnd++
		p = afterStar
		n = starEnd
	}
	for p < patternLen && isStar(p) {
		p++
	}
	return p == patternLen
}

var namedClasses = map[string]func(rune) bool{
	"alnum":  func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) },
	"alpha":  unicode.IsLetter,
	"blank":  func(r rune) bool { return r == ' ' || r == '\t' },
	"cntrl":  unicode.IsControl,
	"digit":  unicode.IsDigit,
	"graph":  func(r rune) bool { return r > ' ' && r < 0x7f },
	"lower":  unicode.IsLower,
	"print":  unicode.IsPrint,
	"punct":  func(r rune) bool { return unicode.IsPunct(r) || unicode.IsSymbol(r) },
	"space":  unicode.IsSpace,
	"upper":  unicode.IsUpper,
	"xdigit": func(r rune) bool { return strings.ContainsRune("0123456789abcdefABCDEF", r) },
}

// matchClass matches c against the [...] that pattern starts with, and returns
// its width. One that is never closed has no width and matches nothing.
func matchClass(pattern string, c byte) (width int, ok bool) {
	rest := pattern[1:]
	negated := strings.HasPrefix(rest, "!") || strings.HasPrefix(rest, "^")
	if negated {
		rest = rest[1:]
	}
	matched := false
	for isFirst := true; rest != ""; isFirst = false {
		if rest[0] == ']' && !isFirst {
			return len(pattern) - len(rest) + 1, matched != negated
		}
		if name, after, isNamed := cutNamedClass(rest); isNamed {
			contains, known := namedClasses[name]
			if !known {
				return 0, false
			}
			if c <= unicode.MaxASCII && contains(rune(c)) {
				matched = true
			}
			rest = after
			continue
		}
		var low byte
		low, rest = cutByte(rest)
		high := low
		if len(rest) > 1 && rest[0] == '-' && rest[1] != ']' {
			high, rest = cutByte(rest[1:])
		}
		if c == low || low <= c && c <= high {
			matched = true
		}
	}
	return 0, false
}

// cutNamedClass cuts a class such as [:digit:] from the start of s.
func cutNamedClass(s string) (name, rest string, ok bool) {
	s, opened := strings.CutPrefix(s, "[:")
	if !opened {
		return "", "", false
	}
	name, rest, closed := strings.Cut(s, "]")
	name, hasColon := strings.CutSuffix(name, ":")
	return name, rest, closed && hasColon
}

// cutByte cuts the first character, which may be escaped, from s.
func cutByte(s string) (c byte, rest string) {
	if s[0] == '\\' && len(s) > 1 {
		return s[1], s[2:]
	}
	return s[0], s[1:]
}
