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

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/mirror"
	"github.com/sortie/sortie/internal/store/workspace"
	"github.com/sortie/sortie/internal/target"
)

// Wanted says what to collect, and where to.
type Wanted struct {
	// Dir, if set, takes the place of sortie-runs/<id>.
	Dir string
	// Limit, unless it is 0, is the most to collect. If there is more, the logs and the smallest files come first.
	Limit int64
	// Trials picks from a sweep: best, all, or numbers with commas between them.
	Trials string
	// Code asks for the run's snapshot, instead of its files.
	Code bool
	Selection
}

// check refuses what a run does not have.
func (w Wanted) check(view run.View) error {
	if w.Trials != "" && view.Sweep == nil {
		return problem.Errorf(problem.BadValue, "run %s is not a sweep", view.ID).WithFix("leave --trials out")
	}
	return w.Check()
}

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
	// isComplete is set if the run has ended, and nothing of it was left behind.
	isComplete bool
	// matched counts the files and logs that the selection has picked.
	matched int
}

// logsFolder is where the logs come home to.
const logsFolder = "logs"

// Collect copies the files of the run, as view shows it, to this machine.
// It skips what is already there, and keeps what the user has edited.
func (r *Run) Collect(ctx context.Context, view run.View, wanted Wanted) (done Collected, err error) {
	if err := wanted.check(view); err != nil {
		return done, err
	}
	switch {
	case wanted.Code:
		done, err = r.collectCode(ctx, view, wanted)
	case view.Sweep != nil:
		done, err = r.collectTrials(ctx, view, wanted)
	default:
		done, err = r.collectFiles(ctx, view, wanted)
	}

	if err == nil && done.matched == 0 && !wanted.IsAll() {
		return done, nothingMatches(view.ID)
	}
	if err == nil && done.isComplete && done.Files > 0 {
		r.markCollected(ctx)
	}
	return done, err
}

// collectFiles is Collect for a plain run, or a trial.
func (r *Run) collectFiles(ctx context.Context, view run.View, wanted Wanted) (done Collected, err error) {
	// A job that is running may replace a file between the listing and the copy.
	for range 3 {
		done, err = r.collectOnce(ctx, view, wanted)
		if !isFileGone(err) {
			return done, err
		}
	}
	if view.State.Final() {
		return done, err
	}
	r.client.reporter.Warn(problem.Warnf(problem.Incomplete, "the job keeps replacing some files: %w", err).
		WithFix("`sortie collect %s` tries again", view.ID))
	return done, nil
}

// isFileGone reports whether a pull has failed because a file that was listed is no longer there.
func isFileGone(err error) bool {
	_, isPull := errors.AsType[*mirror.PullError](err)
	return isPull && errors.Is(err, fs.ErrNotExist)
}

// listFiles lists what the run has produced.
func (r *Run) listFiles(ctx context.Context) (target.Files, error) {
	connection, err := r.connect()
	if err != nil {
		return target.Files{}, err
	}
	return retryFor(ctx, r.client.reporter, func() (target.Files, error) { return connection.Files(ctx, r.ID()) })
}

func (r *Run) collectOnce(ctx context.Context, view run.View, wanted Wanted) (Collected, error) {
	reporter := r.client.reporter
	done := Collected{ID: view.ID}
	produced, err := r.listFiles(ctx)
	if err != nil {
		return done, err
	}
	warnOfFiles(reporter, view.ID, produced)

	folder, err := openCollectDir(wanted.Dir, view)
	if err != nil {
		return done, err
	}
	defer folder.Close()

	// Names are fitted among all of the files, so that each gets the same one whatever is picked.
	all := fitToDisk(reporter, withLogs(produced), mirror.LimitsOf(folder.Root))
	picked := wanted.pickFitted(withLogs(produced), all)
	taken, left := splitAtLimit(picked, wanted.Limit)
	if err := folder.claim(view, taken); err != nil {
		return done, err
	}
	if err := folder.makeStandardFolders(); err != nil {
		return done, err
	}
	// If the listing may lack files, those here could be their only copies.
	if produced.Warnings == nil && !produced.Unchecked && wanted.IsAll() {
		folder.dropAllBut(all)
	}

	found := folder.compare(taken)
	warnOfEdited(reporter, folder, found)
	// Even after an error the record is written, so that the next collect knows what has arrived.
	pullErr := r.pullInto(ctx, folder, found.needed)
	folder.dateFolders(taken)
	recordErr := folder.writeRecord()
	err = errors.Join(pullErr, recordErr)

	done.Dir = folder.Name()
	done.Outside = outsideFolders(taken)
	done.Files, done.Bytes = taken.Where(isJobFile).Totals()
	done.LeftFiles, done.LeftBytes = left.Totals()
	done.matched, _ = picked.Totals()
	isAllTaken := len(taken.Entries) == len(all.Entries)
	isAllHere := err == nil && produced.Warnings == nil && isAllTaken && !found.keepsOutNewVersion
	done.isComplete = view.State.Final() && isAllHere
	return done, err
}

func warnOfEdited(reporter Reporter, folder *collectDir, found comparison) {
	if found.edited != nil {
		reporter.Warn(problem.Warnf(problem.Edited,
			"kept your own version of %s in %s", text.Some(found.edited, 5), folder.Name()).
			WithFix("to get the run's, rename or delete yours and collect again"))
	}
}

// pullInto copies entries into a folder. After a broken connection it goes on with those that are still missing.
func (r *Run) pullInto(ctx context.Context, folder *collectDir, missing mirror.Listing) error {
	connection, err := r.connect()
	if err != nil {
		return err
	}
	_, size := missing.Totals()
	progress := r.client.reporter.Progress("collecting", size)
	err = retry(ctx, r.client.reporter, func() error {
		err := pull(ctx, connection.Store(), missing, folder.Root, progress)
		missing = folder.recordPulled(missing, err)
		return err
	})
	closeErr := progress.Close()
	return errors.Join(err, closeErr)
}

// pull copies files and logs at once. It returns a PullError for all that failed.
func pull(ctx context.Context, st store.Store, listing mirror.Listing, root *os.Root, progress io.Writer) error {
	logsErr := make(chan error, 1)
	go func() { logsErr <- mirror.Pull(logsFrom(ctx, st), listing.Where(isLog), root, progress) }()

	filesErr := mirror.Pull(mirror.From(ctx, st), listing.Where(isJobFile), root, progress)
	return mirror.JoinPullErrors(filesErr, <-logsErr)
}

func topFolder(e mirror.Entry) string {
	top, _, _ := strings.Cut(string(e.Path), "/")
	return top
}

func isLog(e mirror.Entry) bool { return topFolder(e) == logsFolder }

func isJobFile(e mirror.Entry) bool { return !isLog(e) }

// outsideFolders names the top folders that hold what the job wrote above its working folder.
func outsideFolders(listing mirror.Listing) []string {
	var folders []string
	for _, e := range listing.Entries {
		top := topFolder(e)
		kind, _, _ := strings.Cut(top, ".")
		isOutside := kind == workspace.Parent || kind == workspace.Grandparent
		if isOutside && !e.IsDir && !slices.Contains(folders, top) {
			folders = append(folders, top)
		}
	}
	return folders
}

func warnOfFiles(reporter Reporter, id string, produced target.Files) {
	for _, warning := range produced.Warnings {
		reporter.Warn(problem.Warnf(problem.Incomplete, "%s", warning).WithFix("`sortie collect %s` tries again", id))
	}
	if produced.Versions != nil {
		reporter.Warn(problem.Warnf(problem.NodesDiffer,
			"nodes wrote different files at one path, and the newest has it: %s", text.Some(produced.Versions, 5)).
			WithFix("have each node write under a name of its own, or set `workspace: per-node`"))
	}

	unfinished, _ := produced.Where(func(e mirror.Entry) bool { return topFolder(e) == workspace.Unfinished }).Totals()
	if unfinished > 0 {
		reporter.Warn(problem.Warnf(problem.Unfinished,
			"the job was stopped half-way through a checkpoint, so %s/ has the %s that it had got to",
			workspace.Unfinished, text.Count(unfinished, "file")).
			WithFix("nothing is lost; the last whole checkpoint is in its usual place"))
	}
}

// largestSmall is the largest file that comes home when not all of them can.
const largestSmall = 32 << 20

// splitAtLimit takes all of a listing if that fits, and otherwise the logs and the smallest files. A limit of 0 is none.
func splitAtLimit(all mirror.Listing, limit int64) (taken, left mirror.Listing) {
	_, size := all.Totals()
	if limit == 0 || size <= limit {
		return all, mirror.Listing{}
	}

	room := limit
	isLeft := map[text.Raw]bool{}
	for _, e := range slices.SortedStableFunc(slices.Values(all.Entries), logsThenSmallest) {
		if e.Size > room || e.Size > largestSmall && !isLog(e) {
			isLeft[e.Path] = true
		} else {
			room -= e.Size
		}
	}
	taken = all.Where(func(e mirror.Entry) bool { return !isLeft[e.Path] })
	left = all.Where(func(e mirror.Entry) bool { return isLeft[e.Path] })
	return taken, left
}

func logsThenSmallest(a, b mirror.Entry) int {
	switch {
	case isLog(a) == isLog(b):
		return cmp.Compare(a.Size, b.Size)
	case isLog(a):
		return -1
	}
	return 1
}
