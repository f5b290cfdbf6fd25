package client

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/project/files"
	"github.com/sortie/sortie/internal/store/mirror"
)

// A Selection picks some of a run's files, by patterns in the syntax of .gitignore. Its zero value picks all.
type Selection struct {
	// Include, unless it is empty, picks only what one of its patterns matches. Exclude beats it.
	Include, Exclude []string

	// trial is the folder of the sweep's trial whose files are being picked, if any.
	trial string
}

// IsAll reports whether there are no patterns.
func (s Selection) IsAll() bool { return len(s.Include) == 0 && len(s.Exclude) == 0 }

// Check refuses a pattern that is empty, as after a variable that was not set.
func (s Selection) Check() error {
	for _, given := range slices.Concat(s.Include, s.Exclude) {
		if _, ok := files.ParsePattern(filepath.ToSlash(given)); !ok {
			return problem.Errorf(problem.BadValue, "%q is no pattern", given).
				WithFix("write it as in .gitignore, and in quotes: '*.json', checkpoints/ or 'out/**/best.*'")
		}
	}
	return nil
}

// matcher returns a test of whether any of some patterns matches a path, as it is or from inside its top folder.
func (s Selection) matcher(given []string) func(name text.Raw) bool {
	var patterns []files.Pattern
	var ofSweep []files.Pattern
	for _, one := range given {
		one = filepath.ToSlash(one)
		pattern, _ := files.ParsePattern(one) // Check has seen it.
		patterns = append(patterns, pattern)
		if s.trial != "" && strings.HasPrefix(one, trialsFolder+"/") {
			ofSweep = append(ofSweep, pattern)
		}
	}

	matches := func(patterns []files.Pattern, name string) bool {
		return slices.ContainsFunc(patterns, func(p files.Pattern) bool { return p.Matches(name) })
	}
	return func(name text.Raw) bool {
		_, inside, _ := strings.Cut(string(name), "/")
		return matches(patterns, string(name)) || matches(patterns, inside) || matches(ofSweep, s.trial+"/"+string(name))
	}
}

// pick returns the files that are selected, with their folders and with what the links among them lead to.
func (s Selection) pick(all mirror.Listing) mirror.Listing {
	if s.IsAll() {
		return all
	}
	isIncluded := s.matcher(s.Include)
	isExcluded := s.matcher(s.Exclude)
	entries := all.ByPath()
	picked := map[text.Raw]bool{}

	// followed has the places that links lead to, each of which is taken with all that is below it.
	followed := map[text.Raw]bool{}
	isWanted := func(e mirror.Entry) bool {
		isReached := followed[e.Path]
		for folder := range mirror.Parents(e.Path) {
			isReached = isReached || followed[folder]
		}
		return !e.IsDir && (len(s.Include) == 0 || isReached || isIncluded(e.Path)) && !isExcluded(e.Path)
	}

	// What a link leads to may hold more links, so this goes on until it finds no new one.
	for known := -1; known != len(followed); {
		known = len(followed)
		for _, e := range all.Entries {
			if picked[e.Path] || !isWanted(e) {
				continue
			}
			picked[e.Path] = true
			for folder := range mirror.Parents(e.Path) {
				picked[folder] = true
			}
			if e.Link == "" {
				continue
			}
			end, links := mirror.Resolve(e.Path, entries)
			followed[end] = true
			for _, link := range links {
				followed[link.Path] = true
			}
		}
	}
	return all.Where(func(e mirror.Entry) bool { return picked[e.Path] })
}

// pickFitted is pick for a listing that fitToDisk has made of all, whose links it may have changed or left out.
func (s Selection) pickFitted(all, fitted mirror.Listing) mirror.Listing {
	if s.IsAll() {
		return fitted
	}
	picked := s.pick(all).ByPath()
	return fitted.Where(func(e mirror.Entry) bool { return picked[e.Path].Path != "" })
}

// nothingMatches is the error for a selection that picks none of a run's files.
func nothingMatches(id string) error {
	return problem.Errorf(problem.FileNotFound, "the patterns pick none of the files of run %s", id).
		WithFix("`sortie files %s` lists them; put a pattern in quotes, or your shell may expand it", id)
}
