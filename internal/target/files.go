package target

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/journal"
	"github.com/sortie/sortie/internal/store/mirror"
	"github.com/sortie/sortie/internal/store/save"
	"github.com/sortie/sortie/internal/store/workspace"
)

// Files is what a run has produced. Paths are as a collect has them, and keys are the target's store's.
type Files struct {
	mirror.Listing
	// Logs lists the journals of every attempt.
	Logs mirror.Listing `json:"logs"`
	// Warnings say why the listing may lack something.
	Warnings []string `json:"warnings,omitempty"`
	// Unchecked is set if the run has ended, and has no record by which a purge would show.
	Unchecked bool `json:"unchecked,omitempty"`
	// Versions describes the paths at which several nodes wrote different files.
	Versions []string `json:"versions,omitempty"`
}

// A shared filesystem can take this long to show one host what another wrote.
const visibilityLag = time.Minute

// Files implements Target.
func (s *Site) Files(ctx context.Context, id string) (files Files, err error) {
	if s.isBucket() {
		return s.savedFiles(ctx, id)
	}
	record, err := s.runs.Record(ctx, id)
	if err != nil {
		return files, err
	}
	place := workspace.InPlace{Store: s.root, Root: record.Folder().Root(), Plan: record.Plan}
	saved, err := run.FormatOneFiles(ctx, s.store, record.Folder())
	if err != nil {
		return files, err
	}
	final, err := place.Final(ctx)
	if err != nil {
		return files, err
	}
	// Format 1 had its outputs in place too, and listed them at the end of each attempt.
	isOutput := func(e mirror.Entry) bool { return strings.HasPrefix(string(e.Path), workspace.Outputs+"/") }
	expected := slices.Concat(workspace.Show(final).Entries, saved.Where(isOutput).Entries)
	patience := time.Millisecond
	if end := record.Current().Last(run.Ended); end != nil {
		patience = max(patience, min(visibilityLag, visibilityLag-time.Since(end.Time)))
	} else {
		expected = nil
	}

	var missing []string
	var found workspace.Found
	backoff.Until(ctx, patience, func() bool {
		found, err = place.Files(ctx, record.Result == nil)
		files.Listing = workspace.Show(found.Listing)
		missing = missingFrom(files.Listing, expected)
		return missing == nil || err != nil || found.Unreadable != nil
	})
	if err != nil {
		return Files{}, err
	}
	if found.Unreadable != nil {
		files.Warnings = append(files.Warnings, fmt.Sprintf("some of its files cannot be read: %v", found.Unreadable))
	}
	if missing != nil {
		files.Warnings = append(files.Warnings, "these files are no longer as the job left them: "+text.Some(missing, 5))
	}
	if record.Plan.Workspace != "" {
		files.Unchecked = record.Result != nil && !place.IsTidy()
		if strays := s.straysOf(ctx, record.Folder()); strays != nil {
			files.Warnings = append(files.Warnings, fmt.Sprintf("the job wrote %s three folders up, among sortie's records; fetch that yourself from %s", text.Some(strays, 5), place.Dir()))
		}
	}
	files.Entries = append(files.Entries, saved.Where(func(e mirror.Entry) bool { return !isOutput(e) }).Entries...)
	files.Logs, err = listLogs(ctx, s.store, record, 0)
	return files, err
}

// ownName matches what sortie keeps at the top of a run's folder.
var ownName = text.Pattern(`^(job(\.\d+)?|outputs|inputs|attempts|launches|trials|staged|cancel|secrets|collected|(plan|result|given|inherited|files|supplies(\.\d+)?)\.json|\..*)$`)

// straysOf lists whatever else is there.
func (s *Site) straysOf(ctx context.Context, folder run.Folder) (names []string) {
	entries, _ := store.Entries(ctx, s.store, folder.Root()) // The scan has said why, if this fails.
	for _, e := range entries {
		if !ownName().MatchString(e.Name) {
			names = append(names, e.Name)
		}
	}
	return names
}

// missingFrom lists the files that the runner saw, and that this host sees less of.
func missingFrom(visible mirror.Listing, expected []mirror.Entry) (missing []string) {
	seen := visible.ByPath()
	for _, e := range expected {
		if found, ok := seen[e.Path]; e.IsFile() && (!ok || found.Size < e.Size) {
			missing = append(missing, string(e.Path))
		}
	}
	return missing
}

// savedFiles is Files for a bucket.
func (s *Site) savedFiles(ctx context.Context, id string) (files Files, err error) {
	record, err := s.runs.Record(ctx, id)
	if err != nil {
		return files, err
	}
	if record.Plan.Workspace == "" {
		files.Listing, err = run.FormatOneFiles(ctx, s.store, record.Folder())
	} else {
		var state save.State
		state, err = save.Series{Store: s.store, Root: record.Folder().Saves()}.Read(ctx)
		files.Listing = workspace.Show(state.Listing)
		files.Versions = workspace.Versions(record.Plan, files.Listing)
	}
	if err != nil {
		return files, err
	}
	files.Logs, err = listLogs(ctx, s.store, record, 1)
	return files, err
}

// listLogs lists the logs from the attempt first on. That of actor 7 in attempt 2 is logs/actor.7.attempt2.log.
func listLogs(ctx context.Context, s store.Store, record *run.Record, first int) (logs mirror.Listing, err error) {
	for attempt := first; attempt <= len(record.Attempts); attempt++ {
		folder := record.Folder().Logs(attempt)
		journals, err := journal.List(ctx, s, folder)
		if err != nil {
			return logs, err
		}
		for _, log := range journals {
			logs.Entries = append(logs.Entries, mirror.Entry{
				Path:     text.Raw(fmt.Sprintf("logs/%s.attempt%d.log", log.Name, attempt)),
				Size:     log.Size,
				Modified: log.Modified,
				Mode:     0o666,
				Content:  mirror.Content{Key: text.Raw(path.Join(folder, log.Name))},
			})
		}
	}
	return logs, nil
}

// inheritSaves gives a cloud run the files that it inherits.
func (s *Site) inheritSaves(ctx context.Context, sub Submission) error {
	if len(sub.Inherit.Entries) == 0 {
		return nil
	}
	folder := run.Folder(sub.Plan.ID)
	if err := (save.Series{Store: s.store, Root: folder.Saves()}).Inherit(ctx, sub.Inherit); err != nil {
		return err
	}
	return s.store.Delete(ctx, folder.Staged())
}
