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
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/journal"
	"github.com/sortie/sortie/internal/store/mirror"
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

func (f *Files) warnf(format string, args ...any) {
	f.Warnings = append(f.Warnings, fmt.Sprintf(format, args...))
}

// Files implements Target.
func (s *Site) Files(ctx context.Context, id string) (Files, error) {
	record, err := s.runs.Record(ctx, id)
	if err != nil {
		return Files{}, err
	}
	files, err := s.storage.files(ctx, record)
	if err != nil {
		return Files{}, err
	}
	files.Logs, err = s.listLogs(ctx, record)
	return files, err
}

// listLogs names the log of actor 7 in attempt 2 logs/actor.7.attempt2.log.
func (s *Site) listLogs(ctx context.Context, record *run.Record) (mirror.Listing, error) {
	// Attempt 0 has the log of a build ahead of the job, which only a host does.
	first := 0
	if s.isBucket() {
		first = 1
	}
	var logs mirror.Listing
	for attempt := first; attempt <= len(record.Attempts); attempt++ {
		folder := record.Folder().Logs(attempt)
		journals, err := journal.List(ctx, s.store, folder)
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

// files lists a run's last save.
func (b bucketStorage) files(ctx context.Context, record *run.Record) (Files, error) {
	if isFormatOne(record.Plan) {
		listing, err := run.FormatOneFiles(ctx, b.store, record.Folder())
		return Files{Listing: listing}, err
	}
	state, err := b.saves(record.Plan.ID).Read(ctx)
	if err != nil {
		return Files{}, err
	}
	listing := workspace.Show(state.Listing)
	return Files{Listing: listing, Versions: workspace.Versions(record.Plan, listing)}, nil
}

func isFormatOne(p *plan.Plan) bool { return p.Workspace == "" }

// files lists what is in a run's folder now, and warns of what should be there too.
func (f folderStorage) files(ctx context.Context, record *run.Record) (Files, error) {
	place := f.workspace(record.Folder(), record.Plan)
	// Format 1 copied the working folder's files out. It had its outputs in place, and listed those too.
	formatOne, err := run.FormatOneFiles(ctx, f.store, record.Folder())
	if err != nil {
		return Files{}, err
	}
	isOutput := func(e mirror.Entry) bool { return strings.HasPrefix(string(e.Path), workspace.Outputs+"/") }
	outputs := formatOne.Where(isOutput)
	copied := formatOne.Where(func(e mirror.Entry) bool { return !isOutput(e) })

	final, err := place.Final(ctx)
	if err != nil {
		return Files{}, err
	}
	files, err := scanUntilVisible(ctx, place, record, slices.Concat(workspace.Show(final).Entries, outputs.Entries))
	if err != nil {
		return Files{}, err
	}
	files.Entries = append(files.Entries, copied.Entries...)
	if isFormatOne(record.Plan) {
		return files, nil
	}

	files.Unchecked = record.Result != nil && !place.IsTidy()
	if misplaced := f.misplacedFiles(ctx, record.Folder()); len(misplaced) > 0 {
		files.warnf("the job wrote %s three folders up, among sortie's records; fetch that yourself from %s",
			text.Some(misplaced, 5), place.Dir())
	}
	return files, nil
}

// visibilityLag is how long a shared filesystem can take to show one host what another wrote.
const visibilityLag = time.Minute

// scanUntilVisible lists a workspace. Just after an attempt's end, it waits for the files that the runner saw.
func scanUntilVisible(
	ctx context.Context, place workspace.InPlace, record *run.Record, expected []mirror.Entry,
) (Files, error) {
	patience := time.Millisecond
	if end := record.Current().Last(run.Ended); end != nil {
		// The end's time is by another host's clock, and may lie in the future.
		sinceEnd := max(0, time.Since(end.Time))
		patience = max(patience, visibilityLag-sinceEnd)
	} else {
		expected = nil // The job may still be changing them.
	}

	var (
		files   Files
		found   workspace.Found
		missing []string
		err     error
	)
	isLive := record.Result == nil
	backoff.Until(ctx, patience, func() bool {
		found, err = place.Files(ctx, isLive)
		files.Listing = workspace.Show(found.Listing)
		missing = missingFrom(files.Listing, expected)
		return len(missing) == 0 || err != nil || found.Unreadable != nil
	})
	if err != nil {
		return Files{}, err
	}

	if found.Unreadable != nil {
		files.warnf("some of its files cannot be read: %v", found.Unreadable)
	}
	if len(missing) > 0 {
		files.warnf("these files are no longer as the job left them: %s", text.Some(missing, 5))
	}
	return files, nil
}

// missingFrom lists the files that the runner saw, and that this host sees less of.
func missingFrom(visible mirror.Listing, expected []mirror.Entry) []string {
	byPath := visible.ByPath()
	var missing []string
	for _, entry := range expected {
		seen, isVisible := byPath[entry.Path]
		if entry.IsFile() && (!isVisible || seen.Size < entry.Size) {
			missing = append(missing, string(entry.Path))
		}
	}
	return missing
}

// ownName matches what sortie keeps at the top of a run's folder.
var ownName = text.Pattern(`^(job(\.\d+)?|outputs|inputs|attempts|launches|trials|staged|cancel|secrets|collected|` +
	`(plan|result|given|inherited|files|supplies(\.\d+)?|packages\..+)\.json|\..*)$`)

// misplacedFiles lists whatever else is there.
func (f folderStorage) misplacedFiles(ctx context.Context, folder run.Folder) []string {
	entries, _ := store.Entries(ctx, f.store, folder.Root()) // If this fails, the scan has said why.
	var names []string
	for _, entry := range entries {
		if !ownName().MatchString(entry.Name) {
			names = append(names, entry.Name)
		}
	}
	return names
}
