package client

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/journal"
	"github.com/sortie/sortie/internal/store/mirror"
	"github.com/sortie/sortie/internal/target"
)

// A File is one of a run's, with its path as a collect has it. Its JSON is a public format.
type File struct {
	Path     text.Raw  `json:"path"`
	Size     int64     `json:"size"`
	Modified time.Time `json:"modified"`
	// Link is where it leads, if it is a link.
	Link text.Raw `json:"link,omitempty"`
}

// Files lists what Collect would bring home, whatever its size.
func (r *Run) Files(ctx context.Context, view run.View, wanted Wanted) ([]File, error) {
	if err := wanted.check(view); err != nil {
		return nil, err
	}
	switch {
	case wanted.Code:
		code, err := r.loadCode(ctx)
		if err != nil {
			return nil, err
		}
		return filesIn("", wanted.pick(code.listing)), nil
	case view.Sweep != nil:
		return r.filesOfTrials(ctx, view, wanted)
	}
	return r.ownFiles(ctx, wanted.Selection)
}

// ownFiles is Files for a plain run, or a trial.
func (r *Run) ownFiles(ctx context.Context, selection Selection) ([]File, error) {
	produced, err := r.listFiles(ctx)
	if err != nil {
		return nil, err
	}
	warnOfFiles(r.client.reporter, r.ID(), produced)
	return filesIn(selection.trial, selection.pick(withLogs(produced))), nil
}

func withLogs(produced target.Files) mirror.Listing {
	return mirror.Listing{Entries: slices.Concat(produced.Entries, produced.Logs.Entries)}
}

func filesIn(folder string, listing mirror.Listing) []File {
	found := []File{}
	for _, e := range listing.Entries {
		if !e.IsDir {
			name := text.Raw(path.Join(folder, string(e.Path)))
			found = append(found, File{Path: name, Size: e.Size, Modified: e.Modified, Link: e.Link})
		}
	}
	return found
}

// parallelRuns is how many runs are asked about at once, where each takes calls of its own.
const parallelRuns = 8

func (r *Run) filesOfTrials(ctx context.Context, sweep run.View, wanted Wanted) ([]File, error) {
	numbers, err := pickTrials(sweep, wanted.Trials)
	if err != nil {
		return nil, err
	}
	byTrial := make([][]File, len(numbers))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelRuns)
	for i, number := range numbers {
		group.Go(func() (err error) {
			byTrial[i], err = r.Trial(number).ownFiles(ctx, wanted.inTrial(number))
			return err
		})
	}
	err = group.Wait()
	return append([]File{}, slices.Concat(byTrial...)...), err
}

// trialsFolder is where a sweep's trials come home to.
const trialsFolder = "trials"

// inTrial returns the selection for one of a sweep's trials.
func (s Selection) inTrial(number int) Selection {
	s.trial = path.Join(trialsFolder, strconv.Itoa(number))
	return s
}

// Cat writes one of the run's files. The name is as target.FileQuery has it, or else one that Files gives.
func (r *Run) Cat(ctx context.Context, name string, w io.Writer) error {
	name = path.Clean(name)
	if strings.HasPrefix(name, codeFolder+"/") {
		// The job may have a folder of that name too.
		err := r.catCode(ctx, name, w)
		if !errors.Is(err, errNotInCode) {
			return err
		}
	}

	owner, name, err := r.ownerOf(ctx, name)
	if err != nil {
		return err
	}
	connection, err := owner.connect()
	if err != nil {
		return err
	}

	c := &catting{target: connection, query: target.FileQuery{Run: owner.ID(), Path: text.Raw(name)}, to: w}
	// A job that is running may replace a file between the listing and the copy.
	for range 3 {
		err = retry(ctx, r.client.reporter, func() error { return c.resume(ctx) })
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return err
}

// ownerOf returns the run that has a file, and the file's name there. For a sweep that is a trial.
func (r *Run) ownerOf(ctx context.Context, name string) (*Run, string, error) {
	if r.Entry.Run.MaxTrials == 0 {
		return r, name, nil
	}
	view, err := r.Status(ctx)
	if err != nil {
		return nil, "", err
	}

	if parts := strings.SplitN(name, "/", 3); len(parts) == 3 && parts[0] == trialsFolder {
		numbers, err := pickTrials(view, parts[1])
		if err == nil && len(numbers) == 1 {
			return r.Trial(numbers[0]), parts[2], nil
		}
	}
	if view.Best() == 0 {
		return nil, "", problem.Errorf(problem.NoSuchTrial, "the sweep %s has no best trial to take %s from", r.ID(), name).
			WithFix("name a trial, as in `sortie cat %s.1 %s`", r.ID(), text.Quote(name))
	}
	best := r.Trial(view.Best())
	r.client.reporter.Say("this is from %s, the sweep's best trial", best.ID())
	return best, name, nil
}

// A catting is the copying of one file, which goes on after a broken connection.
type catting struct {
	target target.Target
	query  target.FileQuery
	to     io.Writer
	// file is as it was listed when its first bytes were read, and written counts those.
	file    mirror.Entry
	written int64
}

func (c *catting) resume(ctx context.Context) error {
	now, err := c.target.File(ctx, c.query)
	if err != nil {
		return err
	}
	// What has been written cannot be taken back. Only a log is sure to go on from it.
	if c.written > 0 && !isLog(now) && stampOf(now) != stampOf(c.file) {
		return problem.Errorf(problem.FileChanging, "%s changed while it was read", now.Path).WithFix("try again")
	}
	c.file = now

	source := mirror.From(ctx, c.target.Store())
	if isLog(now) {
		source = logsFrom(ctx, c.target.Store())
	}
	n, err := source.Copy(c.to, now, c.written)
	c.written += n
	return err
}

// logsFrom is the source that reads a store's journals.
func logsFrom(ctx context.Context, st store.Store) mirror.Source {
	logs := mirror.From(ctx, st)
	logs.Open = func(e mirror.Entry) (io.ReadCloser, error) { return journal.Open(ctx, st, string(e.Key), e.Offset) }
	return logs
}
