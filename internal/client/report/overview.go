package report

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/run/metrics"
)

// An overview is what is known of a run's metrics without their points.
type overview struct {
	names []string
	notes []string
	// usage has the use of the run's machines, by name.
	usage map[string]metrics.Plot
	// revision is from revisions, or 0 if the overview is yet to be read. isFinal is set if the run had ended before it was read.
	revision int64
	isFinal  bool
}

// revisions counts the news of all runs, so that the highest revision on a page grows with news of any of its runs.
var revisions atomic.Int64

// usagePoints is how many points are drawn of the use of a machine.
const usagePoints = 1000

func (r *reader) overview() overview {
	r.measuring.Lock()
	defer r.measuring.Unlock()
	return r.measured
}

// measuredSource returns the run's source with its results read, also if the page that asks has outlasted an earlier reader.
func (r *reader) measuredSource(ctx context.Context) (*source, error) {
	if r.overview().revision == 0 {
		if err := r.measure(ctx, run.Running); err != nil {
			return nil, err
		}
	}
	return r.source(ctx)
}

// measure reads what is new in the metrics of a run that was in this state just before.
func (r *reader) measure(ctx context.Context, state run.State) error {
	s, err := r.source(ctx)
	if err != nil {
		return err
	}
	r.measuring.Lock()
	defer r.measuring.Unlock()
	if r.measured.isFinal {
		return nil
	}
	hasNews, err := s.results.Update(ctx)
	if hasNews {
		r.measured.revision = 0 // An update tells of news only once, also if it then fails.
	}
	if err != nil {
		return err
	}
	if r.measured.revision == 0 {
		next, err := readOverview(ctx, s.results)
		if err != nil {
			return err
		}
		r.measured = next
	}
	r.measured.isFinal = state.Final()
	return nil
}

func readOverview(ctx context.Context, results *client.Results) (overview, error) {
	o := overview{usage: map[string]metrics.Plot{}, revision: revisions.Add(1)}
	ends, err := results.Plots(ctx, metrics.Query{Limit: 2})
	if err != nil {
		return o, err
	}
	for _, note := range results.Skipped() {
		o.notes = append(o.notes, "Skipped in "+note)
	}
	for _, plot := range ends {
		if len(plot.Steps) > 0 {
			o.names = append(o.names, plot.Name)
		}
		if plot.Diverged {
			o.notes = append(o.notes, describeDivergence(plot))
		}
	}

	usage, err := results.Usage(ctx, usagePoints)
	for _, plot := range usage {
		// One sample makes no line, and the peaks say as much.
		if len(plot.Values) > 1 {
			o.usage[plot.Name] = plot
		}
	}
	return o, err
}

func describeDivergence(plot metrics.Plot) string {
	note := plot.Name + " became NaN, infinite or missing"
	if len(plot.Steps) > 0 {
		note += fmt.Sprint(" after step ", plot.Steps[len(plot.Steps)-1])
	}
	return note
}

// readTrials brings the metrics of those of a sweep's trials up to date that are in one of the lines.
func (b *Builder) readTrials(ctx context.Context, sweep *client.Run, report Report, lines []Line) ([]*reader, error) {
	var readers []*reader
	var reads errgroup.Group
	reads.SetLimit(parallelReads)
	for _, trial := range report.Trials {
		if !slices.ContainsFunc(lines, func(line Line) bool { return slices.Contains(line.Runs, trial.ID) }) {
			continue
		}
		r := b.readerOf(sweep.Trial(trial.Trial))
		readers = append(readers, r)
		reads.Go(func() error { return unlessUnstarted(r.measure(ctx, trial.State)) })
	}
	return readers, reads.Wait()
}

// unlessUnstarted drops the error of a trial that has been claimed, and has no folder yet.
func unlessUnstarted(err error) error {
	if problem.Has(err, problem.RunNotFound) {
		return nil
	}
	return err
}
