package client

import (
	"context"
	"fmt"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/target"
)

// Remove deletes a run that has ended from its target and from the index.
// It refuses one whose files were never collected.
func (r *Run) Remove(ctx context.Context) error {
	if err := r.refuseTrial(); err != nil {
		return err
	}
	view, err := r.Status(ctx)
	if err != nil {
		return err
	}
	if !view.State.Final() {
		return r.stillActive(view)
	}
	if err := r.refuseNeeded(ctx); err != nil {
		return err
	}
	if err := r.refuseUncollected(ctx, view); err != nil {
		return err
	}
	if err := r.deleteFromTarget(ctx); err != nil {
		return err
	}
	return r.client.Index.Remove(r.ID())
}

// ForceRemove is Remove, but it first cancels a run that is live, deletes files that were never collected,
// and forgets a run that it cannot get at.
func (r *Run) ForceRemove(ctx context.Context) error {
	if err := r.refuseTrial(); err != nil {
		return err
	}
	// Any other error is the target's, which the next step meets too.
	if err := r.refuseNeeded(ctx); problem.Has(err, problem.RunNeeded) {
		return err
	}
	view, err := r.Status(ctx)
	if err == nil && !view.State.Final() {
		var views map[string]run.View
		views, err = r.client.Cancel(ctx, []*Run{r})
		view = views[r.ID()]
		if err != nil && !problem.Has(err, problem.WrongHost) {
			return err // Its job may still hold nodes.
		}
	}
	if err == nil && !view.State.Final() {
		return r.stillActive(view)
	}
	if err != nil && ctx.Err() != nil {
		return err
	}

	// A run that cannot be seen keeps its folder if it may still be at work there.
	if err != nil && !r.Entry.Run.State.Final() && !problem.Has(err, problem.DamagedFile) {
		return r.forget(fmt.Errorf("it may still be running, as %s: %w", r.Entry.Run.NativeID, err))
	}
	if err := r.deleteFromTarget(ctx); err != nil {
		if ctx.Err() != nil {
			return err
		}
		return r.forget(err)
	}
	return r.client.Index.Remove(r.ID())
}

func (r *Run) refuseTrial() error {
	sweep, trial := plan.SplitID(r.ID())
	if trial == 0 {
		return nil
	}
	return problem.Errorf(problem.BadValue, "%s is a trial, and goes only with its sweep", r.ID()).
		WithFix("run `sortie rm %s`", sweep)
}

func (r *Run) stillActive(view run.View) error {
	return problem.Errorf(problem.RunActive, "run %s is still %s", r.ID(), view.State).
		WithFix("`sortie cancel %s` first, or pass --force", r.ID())
}

// forget takes a run out of the index that stays on its target, and says why it stays.
func (r *Run) forget(reason error) error {
	r.client.reporter.Warn(problem.Warnf(problem.RunForgotten,
		"run %s is forgotten here, but is still on %s: %w", r.ID(), r.Entry.Where.Name, reason).
		WithFix("`sortie ls --refresh` finds it again"))
	return r.client.Index.Remove(r.ID())
}

func (r *Run) deleteFromTarget(ctx context.Context) error {
	reporter := r.client.reporter
	connection, err := r.connect()
	if err != nil {
		return err
	}
	r.awaitNotice(ctx, connection.Store())
	if site, isSite := connection.(*target.Site); isSite {
		announce := func() { reporter.Say("waiting for the machines of run %s to stop", r.ID()) }
		warnAll(reporter, site.ReleaseAndWait(ctx, r.ID(), announce))
	}
	return retry(ctx, reporter, func() error { return connection.Store().Delete(ctx, run.Folder(r.ID()).Root()) })
}
