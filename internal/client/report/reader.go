package report

import (
	"context"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/client/experiments"
	"github.com/sortie/sortie/internal/diagnose"
	"github.com/sortie/sortie/internal/diagnose/why"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/secret"
)

// A reader follows one run or trial. It is safe for concurrent use.
type reader struct {
	run *client.Run

	loading sync.Mutex
	loaded  *source

	// reporting guards the last report. isFinal is set once nothing more can be new in it.
	reporting sync.Mutex
	latest    Report
	isFinal   bool

	// measuring guards what is known of the run's metrics.
	measuring sync.Mutex
	measured  overview

	// diffing guards the differences from other snapshots, which are kept by the ids of those.
	diffing sync.Mutex
	diffs   map[string][]Diff
}

// A source is a run whose plan has been read.
type source struct {
	*client.Stored
	results *client.Results
	// A report is made to be passed on, so credentials are masked in all that it shows.
	redactor secret.Redactor
}

func newReader(r *client.Run) *reader { return &reader{run: r, diffs: map[string][]Diff{}} }

// source reads the run's plan, once.
func (r *reader) source(ctx context.Context) (*source, error) {
	r.loading.Lock()
	defer r.loading.Unlock()
	if r.loaded != nil {
		return r.loaded, nil
	}
	// What is kept must outlast the request that first asked for it.
	stored, err := r.run.Load(context.WithoutCancel(ctx))
	if err != nil {
		return nil, err
	}
	r.loaded = &source{Stored: stored, results: stored.Results(), redactor: secret.NewRedactor(stored.Plan)}
	return r.loaded, nil
}

// report reads what is new. With an error it returns the last report that it could make, if any.
func (r *reader) report(ctx context.Context) (Report, error) {
	r.reporting.Lock()
	defer r.reporting.Unlock()
	if r.isFinal {
		return r.latest, nil
	}
	next, err := r.nextReport(context.WithoutCancel(ctx))
	if err != nil {
		return r.latest, err
	}
	r.latest = next
	r.isFinal = next.State.Final()
	return next, nil
}

// lastReport reads only if there has been no report yet.
func (r *reader) lastReport(ctx context.Context) (Report, error) {
	r.reporting.Lock()
	latest := r.latest
	r.reporting.Unlock()
	if latest.ID != "" {
		return latest, nil
	}
	return r.report(ctx)
}

func (r *reader) nextReport(ctx context.Context) (Report, error) {
	next := r.latest
	view, err := r.run.Status(ctx)
	if err != nil {
		return next, err
	}
	next.AsOf = time.Now()
	s, err := r.source(ctx)
	if err != nil {
		return next, err
	}
	if next.Plan == nil {
		if err := next.describeJob(s); err != nil {
			return next, err
		}
	}
	next.View, err = secret.Redact(s.redactor, view)
	if err != nil {
		return next, err
	}
	next.Why = r.diagnose(ctx, next.View)
	if len(next.Packages) == 0 || view.State.Final() {
		next.Packages = why.Versions(s.Packages(ctx))
	}

	if view.Sweep != nil {
		next.Groups = next.View.Settings()
		return next, nil
	}
	if err := r.measure(ctx, view.State); err != nil {
		return next, err
	}
	next.Notes = r.overview().notes
	next.Logs, err = s.listLogs(ctx, view.Attempt, r.latest.Logs)
	return next, err
}

// describeJob fills in what follows from the plan.
func (r *Report) describeJob(s *source) (err error) {
	r.Plan, err = secret.Redact(s.redactor, s.Plan)
	if err != nil {
		return err
	}
	r.Parameters = experiments.Parameters(r.Plan)
	r.Settings = why.Settings(r.Plan)
	// The parameters have the command and the variables.
	maps.DeleteFunc(r.Settings, func(key, _ string) bool {
		return key == "run" || strings.HasSuffix(key, ".run") || strings.Contains(key, "$")
	})
	return nil
}

// diagnose says why the run has failed, or why trials of a sweep have. The report can do without it.
func (r *reader) diagnose(ctx context.Context, view run.View) *client.Verdict {
	mayHaveFailure := view.State != run.Succeeded || view.Trials != nil
	if !view.State.Final() || !mayHaveFailure {
		return nil
	}
	verdict, err := r.run.Why(ctx, view)
	if err != nil || verdict.Cause == diagnose.None {
		return nil
	}
	return &verdict
}
