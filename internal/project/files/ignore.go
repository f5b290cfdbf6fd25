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

// An ignoreFile says where rules are read from, and how they apply.
type ignoreFile struct {
	path string
	// shownAs is its name in messages.
	shownAs string
	// depth is the number of segments in the absolute path of the folder that its rules apply to.
	depth    int
	foldCase bool
}

// with returns r followed by the rules of an ignore file, which need not exist.
func (r rules) with(file ignoreFile) (rules, error) {
	data, err := text.ReadFile(file.path, maxIgnoreBytes)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.EISDIR) {
		return r, nil
	}
	// A misread line would send what it was to keep out. Git's files are bytes, as they are to git.
	if err == nil && filepath.Base(file.path) == ownIgnoreFile {
		_, err = text.DecodeStrictly(file.shownAs, data)
	}
	// The lines that could be read apply even after an error, so that the scan does not add a flood of other problems.
	r = slices.Clip(r)
	for i, line := range strings.Split(text.Decode(data), "\n") {
		pattern := line
		if file.foldCase {
			pattern = strings.ToLower(line)
		}
		parsed, ok := parseRule(pattern)
		if !ok {
			continue
		}
		parsed.depth = file.depth
		parsed.foldCase = file.foldCase
		parsed.origin = fmt.Sprintf("%s:%d (%s)", file.shownAs, i+1, strings.TrimSpace(line))
		r = append(r, parsed)
	}
	return r, err
}

// parseRule reads a line of an ignore file. A comment or an empty line is no rule.
func parseRule(line string) (r rule, ok bool) {
	if strings.HasPrefix(line, "#") {
		return r, false
	}
	pattern := trimUnescapedSpaces(line)
	pattern, r.negated = strings.CutPrefix(pattern, "!")
	pattern, r.dirOnly = strings.CutSuffix(pattern, "/")
	r.anyDepth = !strings.Contains(pattern, "/")
	r.segments = splitPattern(strings.TrimPrefix(pattern, "/"))
	for i, segment := range r.segments {
		if len(segment) > 1 && strings.Trim(segment, "*") == "" {
			r.segments[i] = "**"
		}
	}
	if !r.anyDepth && r.segments[len(r.segments)-1] == "**" { // what is inside, and not the folder itself
		r.segments = append(r.segments, "*")
	}
	return r, pattern != ""
}

// trimUnescapedSpaces cuts the spaces from a line's end, but for one that a backslash escapes.
func trimUnescapedSpaces(line string) string {
	trimmed := strings.TrimRight(line, " ")
	backslashes := len(trimmed) - len(strings.TrimRight(trimmed, `\`))
	if backslashes%2 == 1 && trimmed != line {
		return trimmed + " "
	}
	return trimmed
}

// excludes reports whether the result of a match leaves its path out. Nil, for no match, does not.
func (r *rule) excludes() bool { return r != nil && !r.negated }

func (r *rule) matches(segments []string) bool {
	if r.anyDepth {
		return matchName(r.segments[0], segments[len(segments)-1])
	}
	return matchPath(r.segments, segments[r.depth:])
}

// match returns the rule that decides about the absolute path with these segments, or nil.
func (r rules) match(segments []string, isDir bool) *rule {
	var folded []string
	for i := len(r) - 1; i >= 0; i-- {
		candidate := &r[i]
		if candidate.dirOnly && !isDir {
			continue
		}
		subject := segments
		if candidate.foldCase {
			if folded == nil {
				folded = strings.Split(strings.ToLower(strings.Join(segments, "/")), "/")
			}
			subject = folded
		}
		if candidate.matches(subject) {
			return candidate
		}
	}
	return nil
}

// matchFolder is match for a path that is known to be a folder.
func (r rules) matchFolder(segments []string) *rule {
	const isDir = true
	return r.match(segments, isDir)
}

// reachInto reports whether some rule names, by its path, something to take back from inside a folder.
func (r rules) reachInto(dir []string) bool {
	for _, candidate := range r {
		if !candidate.negated {
			continue
		}
		for n := 1; n < len(candidate.segments); n++ {
			if matchPath(candidate.segments[:n], dir[candidate.depth:]) {
				return true
			}
		}
	}
	return false
}
