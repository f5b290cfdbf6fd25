// Package report gathers all that sortie's pages show of a run.
//
// A live page asks a Builder for its Page, and then for the curves, files and parts of logs that are in view.
// A report in one file gets all of those at once, cut down to size, from Save.
package report

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
)

// A Page shows one run, or compares several.
type Page struct {
	Runs []Report `json:"runs"`
	// Lines has one for each run, or for each of a sweep's best trials. Means is what is drawn
	// in their place to average over seeds, and is empty if no two differ only in their seed.
	Lines []Line `json:"lines"`
	Means []Line `json:"means"`
	// Metrics and Usage name what can be plotted.
	Metrics []string `json:"metrics"`
	Usage   []string `json:"usage"`
	// Revision changes whenever a plot may have.
	Revision int64 `json:"revision"`
}

// A Report is what a page says of one run.
type Report struct {
	run.View
	// Label tells the run from the others on its page.
	Label string `json:"label"`
	// AsOf is when the run was last looked at. What had not ended by then is timed up to it.
	AsOf time.Time       `json:"as_of"`
	Why  *client.Verdict `json:"why,omitempty"`
	// Parameters are what its program was given, and Settings the rest of its job.
	Parameters map[string]string `json:"parameters"`
	Settings   map[string]string `json:"settings"`
	// Packages has the versions of those that were installed, by name.
	Packages map[string]string `json:"packages"`
	Plan     *plan.Plan        `json:"plan"`
	// Groups has the settings of a sweep over seeds, best first.
	Groups []run.Group `json:"groups"`
	// Notes say which values of its metrics are not drawn.
	Notes []string `json:"notes"`
	Logs  []Log    `json:"logs"`
	// Diffs shows how its code differs from that of the first run that it is compared with.
	Diffs []Diff `json:"diffs"`
}

// A Builder makes pages. It keeps what it has read of each run, and then reads only what is new.
// It is safe for concurrent use.
type Builder struct {
	// keepsAll is set if no reader is ever dropped.
	keepsAll bool

	mu      sync.Mutex
	readers map[string]*reader
	// usedAt says when each reader was last asked for, and tidiedAt when the idle ones were last dropped.
	usedAt   map[string]time.Time
	tidiedAt time.Time
}

// idleTime is how long what has been read of a run is kept without being used, which bounds a builder's memory.
const idleTime = 5 * time.Minute

// NewBuilder returns a builder that has read nothing yet.
func NewBuilder() *Builder {
	return &Builder{readers: map[string]*reader{}, usedAt: map[string]time.Time{}}
}

func (b *Builder) readerOf(r *client.Run) *reader {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.usedAt[r.ID()] = time.Now()
	if !b.keepsAll && time.Since(b.tidiedAt) > time.Minute {
		b.dropIdle()
	}
	if b.readers[r.ID()] == nil {
		b.readers[r.ID()] = newReader(r)
	}
	return b.readers[r.ID()]
}

func (b *Builder) dropIdle() {
	b.tidiedAt = time.Now()
	for id, usedAt := range b.usedAt {
		if time.Since(usedAt) > idleTime {
			delete(b.readers, id)
			delete(b.usedAt, id)
		}
	}
}

// Known returns the handle of a run or a trial that has lately been on a page, or nil.
func (b *Builder) Known(id string) *client.Run {
	b.mu.Lock()
	defer b.mu.Unlock()
	if r := b.readers[id]; r != nil {
		return r.run
	}
	return nil
}

// Page returns the page of some runs, of which the first is what the others are compared with.
// With an error it still has the runs that could be read, or as they last could.
func (b *Builder) Page(ctx context.Context, runs []*client.Run) (Page, error) {
	reports := make([]Report, len(runs))
	errs := make([]error, len(runs))
	var reading sync.WaitGroup
	for i, r := range runs {
		reading.Go(func() { reports[i], errs[i] = b.readerOf(r).report(ctx) })
	}
	reading.Wait()

	var page Page
	var readers []*reader
	for i, report := range reports {
		if report.ID == "" {
			continue
		}
		r := b.readerOf(runs[i])
		if len(readers) > 0 {
			report.Diffs = r.diffFrom(ctx, readers[0])
		}
		readers = append(readers, r)
		page.Runs = append(page.Runs, report)
	}
	label(page.Runs)
	page.Lines, page.Means = linesOf(page.Runs)
	errs = append(errs, b.addMetrics(ctx, &page, readers))
	return page, errors.Join(errs...)
}

// parallelReads is how many trials or plots are read at once.
const parallelReads = 8

// addMetrics names what can be plotted for the page's lines. readers has one for each of its runs.
func (b *Builder) addMetrics(ctx context.Context, page *Page, readers []*reader) error {
	var drawn []*reader
	var errs []error
	for i, report := range page.Runs {
		if report.Sweep == nil {
			drawn = append(drawn, readers[i])
			continue
		}
		trials, err := b.readTrials(ctx, readers[i].run, report, slices.Concat(page.Lines, page.Means))
		drawn = append(drawn, trials...)
		errs = append(errs, err)
	}

	metrics := map[string]bool{}
	usage := map[string]bool{}
	for _, r := range drawn {
		overview := r.overview()
		page.Revision = max(page.Revision, overview.revision)
		for _, name := range overview.names {
			metrics[name] = true
		}
		for name := range overview.usage {
			usage[name] = true
		}
	}
	page.Metrics = slices.SortedFunc(maps.Keys(metrics), compareNaturally)
	page.Usage = slices.SortedFunc(maps.Keys(usage), compareNaturally)
	return errors.Join(errs...)
}
