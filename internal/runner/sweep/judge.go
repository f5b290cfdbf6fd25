package sweep

import (
	"context"
	"slices"
	"time"

	"github.com/sortie/sortie/internal/plan/search"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/run/metrics"
	"github.com/sortie/sortie/internal/store"
)

// A judge follows a trial's metric, records it, and stops the trial if it falls behind.
type judge struct {
	*Worker
	trial  *run.Trial
	folder run.Folder
	reader metrics.Reader
}

const (
	curvePoints  = 200
	stoppedEarly = "stopped early, since it was worse than the median trial"
)

func (j *judge) pace(age time.Duration) time.Duration {
	least := map[bool]time.Duration{true: 2 * time.Second, false: 500 * time.Millisecond}[j.Plan.Target.Traits.DiskDiesWithRun]
	return min(max(age/20, least), 30*time.Second)
}

// measure brings the trial's value up to date, and reports whether there was anything new.
func (j *judge) measure(ctx context.Context) (bool, error) {
	folders, err := j.folder.MetricsFolders(ctx, j.Store)
	if err != nil || j.Plan.Sweep.Metric == "" {
		return false, err
	}
	if news, err := j.reader.Update(ctx, j.Store, folders); !news {
		return false, err
	}
	all, _ := j.reader.Series()
	t := j.trial
	t.Value, t.Curve, t.Logged = nil, metrics.Series{}, nil
	at := slices.IndexFunc(all, func(s metrics.Series) bool { return s.Name == j.Plan.Sweep.Metric })
	if at < 0 {
		for _, s := range all[:min(len(all), 100)] {
			t.Logged = append(t.Logged, s.Name)
		}
		return true, nil
	}
	s := all[at]
	n := len(s.Values)
	if t.Curve.Name, t.Curve.Diverged = s.Name, s.Diverged; n > 0 && !s.Diverged {
		t.Value = &s.Values[n-1]
	}
	for i, kept := 0, min(n, curvePoints); i < kept; i++ {
		k := i * (n - 1) / max(kept-1, 1)
		t.Curve.Steps, t.Curve.Values = append(t.Curve.Steps, s.Steps[k]), append(t.Curve.Values, s.Values[k])
	}
	return true, nil
}

func (j *judge) curveOf(t run.Trial) search.Curve {
	c := search.Curve{Steps: t.Curve.Steps}
	for _, value := range t.Curve.Values {
		c.Losses = append(c.Losses, run.Loss(j.Plan.Sweep, value))
	}
	return c
}

// look gives up at any error, since it is soon called again.
func (j *judge) look(ctx context.Context) {
	if news, _ := j.measure(ctx); !news || j.save(ctx) != nil || !j.Plan.Sweep.EarlyStop || j.record.Refresh(ctx, j.Store) != nil {
		return
	}
	var finished []search.Curve
	for _, t := range j.record.Trials {
		if t.State == run.Succeeded {
			finished = append(finished, j.curveOf(t))
		}
	}
	if search.ShouldStop(j.curveOf(*j.trial), finished) {
		_ = j.Store.Create(ctx, j.folder.Cancel(), []byte(stoppedEarly))
	}
}

func (j *judge) save(ctx context.Context) error {
	// Not cut short, or it could arrive after a later one.
	return store.PutJSON(context.WithoutCancel(ctx), j.Store, j.record.Folder().Trial(j.trial.Number), j.trial)
}

// close records how the trial has ended.
func (j *judge) close(ctx context.Context, result run.Result) error {
	_, err := j.measure(ctx)
	var summary run.Summary
	summary.Conclude(result)
	t := j.trial
	switch t.State, t.Message = summary.State, summary.Message; {
	case t.Message == stoppedEarly:
		t.State, t.Message = run.StoppedEarly, ""
	case t.State == run.Succeeded && t.Curve.Diverged:
		t.Message = "its last " + t.Curve.Name + " was NaN, infinite or missing"
	}
	if err != nil {
		t.Message = "its metrics could not be read: " + err.Error()
	}
	return j.save(ctx)
}
