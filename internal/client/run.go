package client

import (
	"context"
	"os"
	"path/filepath"

	kinds "github.com/sortie/sortie/internal/backend/all"
	"github.com/sortie/sortie/internal/client/index"
	"github.com/sortie/sortie/internal/project/jobfile"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/run/metrics"
	"github.com/sortie/sortie/internal/target"
)

// A Run is a handle for one run, or for one trial of a sweep. It never changes, so it is safe for concurrent use.
type Run struct {
	// Entry is the run as the index had it when the handle was made.
	Entry  index.Entry
	client *Client
}

// Run returns the handle for an entry of the index.
func (c *Client) Run(entry index.Entry) *Run {
	return &Run{Entry: entry, client: c}
}

// FindRun returns the run that ref stands for, as index.Find reads it. Only for SWEEP.best does it ask a target.
func (c *Client) FindRun(ctx context.Context, ref string, scope index.Scope) (*Run, error) {
	r, isBest, err := c.findRunOrSweep(ref, scope)
	if err != nil {
		return nil, err
	}
	if isBest {
		return r.bestTrial(ctx)
	}
	return r, nil
}

// ID returns the run's id.
func (r *Run) ID() string { return r.Entry.Run.ID }

// Trial returns the handle for one of a sweep's trials.
func (r *Run) Trial(number int) *Run { return r.client.Run(r.Entry.Trial(number)) }

// target returns how to reach the run: as its target is now set up, as long as
// that still leads to the same folder, or else as it was at the submit.
func (r *Run) target() Target {
	submitted := r.Entry.Where
	all, _ := r.client.Targets() // A fault in the file must not hide the runs.
	current, err := all.Get(submitted.Name)
	if err != nil || !kinds.IsSamePlace(current, submitted) {
		return r.client.Target(submitted)
	}
	return r.client.Target(current)
}

func (r *Run) connect() (target.Target, error) { return r.target().connect() }

// Watch is Client.Watch for this run alone.
func (r *Run) Watch(ctx context.Context, watcher Watcher) (run.View, error) {
	views, err := r.client.Watch(ctx, []*Run{r}, watcher)
	return views[r.ID()], err
}

// Status returns where the run stands.
func (r *Run) Status(ctx context.Context) (run.View, error) { return r.Watch(ctx, Watcher{}) }

// WarnOfStrays reports the machines that have outlived the run.
func (r *Run) WarnOfStrays(ctx context.Context) { r.target().warnOfStrays(ctx, r.ID()) }

// Metrics returns all of the run's metrics, and a note of each thing that was skipped.
func (r *Run) Metrics(ctx context.Context) (series []metrics.Series, skipped []string, err error) {
	stored, err := r.Load(ctx)
	if err != nil {
		return nil, nil, err
	}
	var reader metrics.Reader
	err = retry(ctx, r.client.reporter, func() error {
		hasNews, err := stored.ReadMetrics(ctx, &reader)
		if hasNews {
			series, skipped = reader.Series()
		}
		return err
	})
	return series, skipped, err
}

// Here returns the scope of the folder that the user is in.
func Here() index.Scope {
	dir, _ := os.Getwd() // A folder that has been deleted is in no project.
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	top := dir
	for !isProjectTop(top) && filepath.Dir(top) != top {
		top = filepath.Dir(top)
	}
	return index.Scope{Dir: dir, Top: top, IsProject: jobfile.FindDefault() != ""}
}

func isProjectTop(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, ".git"))
	return err == nil || jobfile.FindIn(dir) != ""
}
