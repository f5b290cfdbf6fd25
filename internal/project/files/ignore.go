package files

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/sortie/sortie/internal/lib/text"
)

// A rule is a line of an ignore file, in git's syntax.
type rule struct {
	// segments is matched against the path below the file's folder; with anyDepth, against the name alone.
	segments                   []string
	anyDepth, dirOnly, negated bool
	// depth is the number of segments in the absolute path of the file's folder.
	depth    int
	foldCase bool
	// origin is for people: the file, the line and its text.
	origin string
}

// rules are in rising order of precedence.
type rules []rule

const maxIgnoreBytes = 16 << 20

// with returns r followed by the rules of an ignore file, which need not exist.
func (r rules) with(path, shownAs string, depth int, foldCase bool) (rules, error) {
	data, err := text.ReadFile(path, maxIgnoreBytes)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.EISDIR) {
		return r, nil
	}
	// A misread line would send what it was to keep out. Git's files are bytes, as they are to git.
	if err == nil && filepath.Base(path) == ownIgnoreFile {
		_, err = text.DecodeStrictly(shownAs, data)
	}
	r = slices.Clip(r)
	for i, line := range strings.Split(text.Decode(data), "\n") {
		if parsed, ok := parseRule(line, foldCase); ok {
			parsed.depth, parsed.origin = depth, fmt.Sprintf("%s:%d (%s)", shownAs, i+1, strings.TrimSpace(line))
			r = append(r, parsed)
		}
	}
	return r, err
}

func parseRule(line string, foldCase bool) (r rule, ok bool) {
	if strings.HasPrefix(line, "#") {
		return r, false
	}
	trimmed := strings.TrimRight(line, " ")
	if escapes := len(trimmed) - len(strings.TrimRight(trimmed, `\`)); escapes%2 == 1 && trimmed != line {
		trimmed += " "
	}
	if r.foldCase = foldCase; foldCase {
		trimmed = strings.ToLower(trimmed)
	}
	trimmed, r.negated = strings.CutPrefix(trimmed, "!")
	trimmed, r.dirOnly = strings.CutSuffix(trimmed, "/")
	r.anyDepth = !strings.Contains(trimmed, "/")
	r.segments = splitPattern(strings.TrimPrefix(trimmed, "/"))
	for i, segment := range r.segments {
		if len(segment) > 1 && strings.Trim(segment, "*") == "" {
			r.segments[i] = "**"
		}
	}
	if !r.anyDepth && r.segments[len(r.segments)-1] == "**" { // what is inside, and not the folder itself
		r.segments = append(r.segments, "*")
	}
	return r, trimmed != ""
}

// match returns the rule that decides about the absolute path with these segments, or nil.
func (r rules) match(path []string, isDir bool) *rule {
	var folded []string
	for i := len(r) - 1; i >= 0; i-- {
		candidate, subject := &r[i], path
		if candidate.foldCase {
			if folded == nil {
				folded = strings.Split(strings.ToLower(strings.Join(path, "/")), "/")
			}
			subject = folded
		}
		switch {
		case candidate.dirOnly && !isDir:
		case candidate.anyDepth && matchName(candidate.segments[0], subject[len(subject)-1]),
			!candidate.anyDepth && matchPath(candidate.segments, subject[candidate.depth:]):
			return candidate
		}
	}
	return nil
}

// reachInto reports whether some rule names, by its path, something to take back from inside a folder.
func (r rules) reachInto(dir []string) bool {
	return slices.ContainsFunc(r, func(candidate rule) bool {
		for n := 1; candidate.negated && n < len(candidate.segments); n++ {
			if matchPath(candidate.segments[:n], dir[candidate.depth:]) {
				return true
			}
		}
		return false
	})
}
