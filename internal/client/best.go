package client

import (
	"cmp"
	"context"
	"strings"

	"github.com/sortie/sortie/internal/client/index"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/project/jobfile"
	"github.com/sortie/sortie/internal/run"
)

// findRunOrSweep returns the run that ref stands for or, if that is SWEEP.best, the sweep. It reads only the index.
func (c *Client) findRunOrSweep(ref string, scope index.Scope) (r *Run, isBest bool, err error) {
	entry, err := c.Index.Find(ref, scope)
	sweepRef, isBest := strings.CutSuffix(ref, plan.BestSuffix)
	if isBest && problem.Has(err, problem.UnknownRun) {
		entry, err = c.Index.Find(cmp.Or(sweepRef, jobfile.Latest), scope)
		return c.Run(entry), true, err
	}
	return c.Run(entry), false, err
}

// bestTrial returns a sweep's best trial. Until the sweep has ended, that is the best so far.
func (r *Run) bestTrial(ctx context.Context) (*Run, error) {
	view, err := r.rankedStatus(ctx)
	if err != nil {
		return nil, err
	}
	best := view.Best()
	if best == 0 {
		return nil, problem.Errorf(problem.NoSuchTrial, "no trial of %s has ended well with a value, so none is the best", view.ID).
			WithFix("`sortie trials %s` lists them", view.ID)
	}
	if !view.State.Final() {
		r.client.reporter.Say("the sweep %s goes on; its best trial so far is %d", view.ID, best)
	}
	return r.Trial(best), nil
}

// requireRanking fails unless a run is a sweep that can have a best trial.
func requireRanking(view run.View) error {
	switch {
	case view.Sweep == nil:
		return problem.Errorf(problem.NoSuchTrial, "run %s (%s) is not a sweep, so it has no best trial", view.ID, view.Name).
			WithFix("leave out %s", plan.BestSuffix)
	case view.Sweep.Metric == "":
		return problem.Errorf(problem.NoSuchTrial, "the sweep %s has no metric, so no trial is the best", view.ID).
			WithFix("name a trial, as in %s.1", view.Name)
	}
	return nil
}

// rankedStatus is Status, and fails for a run that can have no best trial.
func (r *Run) rankedStatus(ctx context.Context) (run.View, error) {
	view, err := r.Status(ctx)
	if err != nil {
		return view, err
	}
	return view, requireRanking(view)
}

// FindAwaited is FindRun for a command that waits. A best trial is settled only when its sweep ends. So for
// SWEEP.best it gives the sweep, also if that has ended already: the answer must not depend on when the command is given.
func (c *Client) FindAwaited(ctx context.Context, ref string, scope index.Scope) (*Run, error) {
	r, isBest, err := c.findRunOrSweep(ref, scope)
	if err != nil {
		return nil, err
	}
	if isBest {
		if _, err := r.rankedStatus(ctx); err != nil {
			return nil, err
		}
	}
	return r, nil
}
