package client

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/client/index"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/journal"
	"github.com/sortie/sortie/internal/store/mirror"
	"github.com/sortie/sortie/internal/store/workspace"
	"github.com/sortie/sortie/internal/target"
)

// Collected is what a collect brought home. Its JSON is a public format.
type Collected struct {
	ID  string `json:"id"`
	Dir string `json:"dir"`
	// Files and Bytes count the job's files, and not its logs.
	Files int   `json:"files"`
	Bytes int64 `json:"bytes"`
	// Trials lists those of a sweep that were collected.
	Trials []int `json:"trials,omitempty"`
	// Outside lists the folders in Dir that have what the job wrote above its working folder.
	Outside []string `json:"outside,omitempty"`

	// LeftFiles and LeftBytes count what was over the limit.
	LeftFiles int   `json:"-"`
	LeftBytes int64 `json:"-"`
	// complete is set if the run has ended, and nothing of it was left behind.
	complete bool
}

// logsFolder is where the logs come home to.
const logsFolder = "logs"

// collectRun is Collect for a plain run, or a trial.
func (c *Client) collectRun(ctx context.Context, e index.Entry, view run.View, dir string, limit int64) (done Collected, err error) {
	t, err := c.reach(c.whereIs(e))
	if err != nil {
		return done, err
	}
	// A job that is running may replace a file between the listing and the copy.
	for range 3 {
		done, err = c.collectOnce(ctx, t, view, dir, limit)
		if _, isPull := errors.AsType[*mirror.PullError](err); !isPull || !errors.Is(err, fs.ErrNotExist) {
			return done, err
		}
	}
	if view.State.Final() {
		return done, err
	}
	c.report.Warn(problem.Warnf(problem.Incomplete, "the job keeps replacing some files: %v", err).WithFix("`sortie collect %s` tries again", view.ID))
	return done, nil
}

func (c *Client) collectOnce(ctx context.Context, t target.Target, view run.View, dir string, limit int64) (Collected, error) {
	done := Collected{ID: view.ID}
	files, err := fetch(ctx, c, func() (target.Files, error) { return t.Files(ctx, view.ID) })
	if err != nil {
		return done, err
	}
	c.warnOfFiles(view.ID, files)
	home, err := openCollectDir(dir, view)
	if err != nil {
		return done, err
	}
	defer home.Close()

	all := c.fit(mirror.Listing{Entries: slices.Concat(files.Entries, files.Logs.Entries)}, mirror.LimitsOf(home.Root))
	wanted, left := withinLimit(all, limit)
	if err := home.claim(view, wanted); err != nil {
		return done, err
	}
	for _, name := range []string{workspace.Outputs, workspace.Work, logsFolder} { // Scripts may rely on these.
		if err := home.MkdirAll(name, 0o777); err != nil {
			return done, err
		}
	}
	// If the listing may lack files, those here could be their only copies.
	if files.Warnings == nil && !files.Unchecked {
		home.dropAllBut(all)
	}

	needed, edited, isBarred := home.compare(wanted)
	if edited != nil {
		c.report.Warn(problem.Warnf(problem.Edited, "kept your own version of %s in %s", text.Some(edited, 5), home.Name()).
			WithFix("to get the run's, rename or delete yours and collect again"))
	}
	_, bytes := needed.Totals()
	progress := c.report.Progress("collecting", bytes)
	err = c.persist(ctx, func() error {
		err := pull(ctx, t.Store(), needed, home.Root, progress)
		needed = home.note(needed, err)
		return err
	})
	home.dateFolders(wanted)
	err = errors.Join(err, progress.Close(), home.writeRecord())

	done.Dir, done.Outside = home.Name(), outsideFolders(wanted)
	done.Files, done.Bytes = wanted.Where(func(e mirror.Entry) bool { return !isLog(e) }).Totals()
	done.LeftFiles, done.LeftBytes = left.Totals()
	done.complete = view.State.Final() && err == nil && files.Warnings == nil && done.LeftFiles == 0 && !isBarred
	return done, err
}

func topFolder(e mirror.Entry) string {
	top, _, _ := strings.Cut(string(e.Path), "/")
	return top
}

func isLog(e mirror.Entry) bool { return topFolder(e) == logsFolder }

func outsideFolders(l mirror.Listing) (folders []string) {
	for _, e := range l.Entries {
		top := topFolder(e)
		if kind, _, _ := strings.Cut(top, "."); !e.IsDir && (kind == workspace.Parent || kind == workspace.Grandparent) && !slices.Contains(folders, top) {
			folders = append(folders, top)
		}
	}
	return folders
}

func (c *Client) warnOfFiles(id string, files target.Files) {
	for _, warning := range files.Warnings {
		c.report.Warn(problem.Warnf(problem.Incomplete, "%s", warning).WithFix("`sortie collect %s` tries again", id))
	}
	if files.Versions != nil {
		c.report.Warn(problem.Warnf(problem.NodesDiffer, "nodes wrote different files at one path, and the newest has it: %s", text.Some(files.Versions, 5)).
			WithFix("have each node write under a name of its own, or set `workspace: per-node`"))
	}
	unfinished := files.Where(func(e mirror.Entry) bool { return topFolder(e) == workspace.Unfinished })
	if count, _ := unfinished.Totals(); count > 0 {
		c.report.Warn(problem.Warnf(problem.Unfinished, "the job was stopped half-way through a checkpoint, so %s/ has the %s that it had got to", workspace.Unfinished, text.Count(count, "file")).
			WithFix("nothing is lost; the last whole checkpoint is in its usual place"))
	}
}

// largestSmall is the largest file that comes home when not all of them can.
const largestSmall = 32 << 20

// withinLimit returns all of a listing if that fits, and otherwise the logs and the smallest files. A limit of 0 is none.
func withinLimit(all mirror.Listing, limit int64) (wanted, left mirror.Listing) {
	if _, bytes := all.Totals(); limit == 0 || bytes <= limit {
		return all, left
	}
	rank := func(e mirror.Entry) int {
		if isLog(e) {
			return 0
		}
		return 1
	}
	inOrder := slices.SortedStableFunc(slices.Values(all.Entries), func(a, b mirror.Entry) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(a.Size, b.Size)) })
	isLeft := map[text.Raw]bool{}
	for _, e := range inOrder {
		if e.Size > limit || e.Size > largestSmall && !isLog(e) {
			isLeft[e.Path] = true
		} else {
			limit -= e.Size
		}
	}
	wanted = all.Where(func(e mirror.Entry) bool { return !isLeft[e.Path] })
	left = all.Where(func(e mirror.Entry) bool { return isLeft[e.Path] })
	return wanted, left
}

// pull copies files and logs at once. It returns a PullError for all that failed.
func pull(ctx context.Context, s store.Store, l mirror.Listing, root *os.Root, progress io.Writer) error {
	files, logs := mirror.From(ctx, s), mirror.From(ctx, s)
	logs.Open = func(e mirror.Entry) (io.ReadCloser, error) { return journal.Open(ctx, s, string(e.Key), 0) }
	logsErr := make(chan error, 1)
	go func() { logsErr <- mirror.Pull(logs, l.Where(isLog), root, progress) }()
	filesErr := mirror.Pull(files, l.Where(func(e mirror.Entry) bool { return !isLog(e) }), root, progress)
	return mirror.JoinPullErrors(filesErr, <-logsErr)
}
