package sweep

import (
	"context"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/plan/search"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/run/metrics"
	"github.com/sortie/sortie/internal/store"
)

// A tracker follows a trial's metric, records it, and stops the trial if it falls behind.
type tracker struct {
	*Worker
	trial   *run.Trial
	folder  run.Folder
	metrics *metrics.Browser
	// isStale is set while the trial's value lacks something that has been read.
	isStale bool
}

const (
	// curvePoints bounds the size of a trial's record, and so does mostNames.
	curvePoints = 200
	mostNames   = 100
	// stoppedEarly is the reason in the cancel mark of a trial that has fallen behind.
	stoppedEarly = "stopped early, since it was worse than the median trial"
)

// start follows the trial in the background. Until stop has returned, only that goroutine may use the worker's record.
func (t *tracker) start(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var following sync.WaitGroup
	following.Go(func() {
		began := time.Now()
		for backoff.Sleep(ctx, t.pace(time.Since(began))) == nil {
			t.look(ctx)
		}
	})
	return func() {
		cancel()
		following.Wait()
	}
}

// pace returns the pause between looks, which grows with the trial's age.
func (t *tracker) pace(age time.Duration) time.Duration {
	least := 500 * time.Millisecond
	if t.Plan.Target.Traits.DiskDiesWithRun { // Each call to a bucket is billed.
		least = 2 * time.Second
	}
	return min(max(age/20, least), 30*time.Second)
}

// look gives up at any error, since it is soon called again.
func (t *tracker) look(ctx context.Context) {
	if news, _ := t.measure(ctx); !news {
		return
	}
	if err := t.save(ctx); err != nil {
		return
	}
	if t.Plan.Sweep.EarlyStop && t.isBehind(ctx) {
		_ = t.Store.Create(ctx, t.folder.Cancel(), []byte(stoppedEarly))
	}
}

// isBehind compares the trial with those that have succeeded.
func (t *tracker) isBehind(ctx context.Context) bool {
	if err := t.record.Refresh(ctx, t.Store); err != nil {
		return false
	}
	var finished []search.Curve
	for _, other := range t.record.Trials {
		if other.State == run.Succeeded {
			finished = append(finished, t.curveOf(other))
		}
	}
	return search.ShouldStop(t.curveOf(*t.trial), finished)
}

func (t *tracker) curveOf(trial run.Trial) search.Curve {
	c := search.Curve{Steps: trial.Curve.Steps}
	for _, value := range trial.Curve.Values {
		c.Losses = append(c.Losses, run.Loss(t.Plan.Sweep, value))
	}
	return c
}

// measure brings the trial's value and curve up to date, or else names what it has logged instead.
// It reports whether there was anything new.
func (t *tracker) measure(ctx context.Context) (bool, error) {
	folders, err := t.folder.MetricsFolders(ctx, t.Store)
	if err != nil || t.Plan.Sweep.Metric == "" {
		return false, err
	}
	if t.metrics == nil {
		t.metrics = metrics.NewBrowser(t.Store)
	}
	news, err := t.metrics.Update(ctx, folders)
	t.isStale = t.isStale || news
	if err != nil || !t.isStale {
		return false, err
	}
	plots, err := t.metrics.Plots(ctx, metrics.Query{Names: []string{t.Plan.Sweep.Metric}})
	if err != nil {
		return false, err
	}
	t.isStale = false

	trial := t.trial
	trial.Value = nil
	trial.Curve = metrics.Series{}
	trial.Logged = nil
	if len(plots) == 0 {
		names := t.metrics.Names()
		trial.Logged = names[:min(len(names), mostNames)]
	} else {
		trial.Curve = sample(plots[0].Series)
		trial.Value = plots[0].Last()
	}
	return true, nil
}

// sample returns evenly spaced points of a series, with its first and its last.
func sample(s metrics.Series) metrics.Series {
	sampled := metrics.Series{Name: s.Name, Diverged: s.Diverged}
	kept := min(len(s.Values), curvePoints)
	for i := range kept {
		at := i * (len(s.Values) - 1) / max(kept-1, 1)
		sampled.Steps = append(sampled.Steps, s.Steps[at])
		sampled.Values = append(sampled.Values, s.Values[at])
	}
	return sampled
}

// save is never cut short, or its write could arrive after a later one.
func (t *tracker) save(ctx context.Context) error {
	return store.PutJSON(context.WithoutCancel(ctx), t.Store, t.record.Folder().Trial(t.trial.Number), t.trial)
}

// close records how the trial has ended.
func (t *tracker) close(ctx context.Context, result run.Result) error {
	_, measureErr := t.measure(ctx)
	var summary run.Summary
	summary.Conclude(result)

	trial := t.trial
	trial.State = summary.State
	trial.Message = summary.Message
	trial.BadArguments = trial.Number <= run.ProbeTrials && t.diedOfArguments(ctx, result.Outcome)
	switch {
	case trial.Message == stoppedEarly:
		trial.State = run.StoppedEarly
		trial.Message = ""
	case trial.State == run.Succeeded && trial.Curve.Diverged:
		trial.Message = "its last " + trial.Curve.Name + " was NaN, infinite or missing"
	}
	if measureErr != nil {
		trial.Message = "its metrics could not be read: " + measureErr.Error()
	}
	return t.save(ctx)
}
