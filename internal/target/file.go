package target

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/store/mirror"
	"github.com/sortie/sortie/internal/store/workspace"
)

// A FileQuery names one of a run's files.
type FileQuery struct {
	Run string `json:"run"`
	// Path is as a collect has it, or relative to the working folder or to $SORTIE_OUTPUT, tried in that order.
	Path text.Raw `json:"path"`
}

// File implements Target. It picks here, since the listing of a run may be far larger than the file.
func (s *Site) File(ctx context.Context, q FileQuery) (mirror.Entry, error) {
	if s.remote != nil {
		return s.remote.File(ctx, q)
	}
	files, err := s.Files(ctx, q.Run)
	if err != nil {
		return mirror.Entry{}, err
	}
	all := mirror.Listing{Entries: slices.Concat(files.Entries, files.Logs.Entries)}
	entries := all.WithFolders().ByPath()

	for _, top := range []string{"", workspace.Work, workspace.Outputs} {
		name := text.Raw(path.Join(top, string(q.Path)))
		end, links := mirror.Resolve(name, entries)
		found, isListed := entries[end]
		switch {
		case isListed && found.IsDir:
			return mirror.Entry{}, problem.Errorf(problem.BadValue, "%s is a folder", name).
				WithFix("`sortie files %s --include %s` lists what is in it", q.Run, text.Quote(string(name)))
		case isListed:
			return found, nil
		case links != nil:
			last := links[len(links)-1]
			return mirror.Entry{}, problem.Errorf(problem.FileNotFound,
				"%s leads through the link %s -> %s to none of the run's files", name, last.Path, last.Link).
				WithFix("`sortie files %s` lists them", q.Run)
		}
	}
	return mirror.Entry{}, noSuchFile(q, all, files.Warnings)
}

// noSuchFile names the files elsewhere that have the same name.
func noSuchFile(q FileQuery, all mirror.Listing, warnings []string) error {
	message := "run " + q.Run + " has no file " + string(q.Path)
	if warnings != nil {
		message += "; " + strings.Join(warnings, "; ")
	}
	missing := problem.Errorf(problem.FileNotFound, "%s", message)

	var alike []string
	for _, e := range all.Entries {
		if !e.IsDir && path.Base(string(e.Path)) == path.Base(string(q.Path)) {
			alike = append(alike, string(e.Path))
		}
	}
	if alike != nil {
		return missing.WithFix("it has %s", text.Some(alike, 3))
	}
	return missing.WithFix("`sortie files %s` lists what it has written, and with --code what it started from", q.Run)
}
