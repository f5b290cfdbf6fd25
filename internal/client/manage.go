package client

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/client/index"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/target"
)

// RequestCancel asks a run to stop, and does not wait for it.
func (c *Client) RequestCancel(ctx context.Context, e index.Entry) error {
	t, err := c.reach(c.whereIs(e))
	if err != nil {
		return err
	}
	return c.persist(ctx, func() error {
		err := t.Cancel(ctx, e.Run.ID)
		if !problem.Has(err, problem.RunNotFound) {
			return err
		}
		if e.Run.State != run.Preparing {
			return nil
		}
		// Should its submit still arrive, the runner finds this and does nothing.
		return t.Store().Put(ctx, run.Folder(e.Run.ID).Cancel(), store.Bytes(nil))
	})
}

// cancelPatience covers a grace and a save; a run that takes longer is still stopping.
const cancelPatience = time.Minute

// Cancel stops runs and waits, for a while, until they have ended.
func (c *Client) Cancel(ctx context.Context, entries []index.Entry) (map[string]run.View, error) {
	var errs []error
	var asked []index.Entry
	for _, e := range entries {
		if err := c.RequestCancel(ctx, e); err != nil {
			errs = append(errs, fmt.Errorf("run %s was not cancelled: %w", e.Run.ID, problem.First(err)))
			continue
		}
		if e.Run.State == run.Preparing { // what stands if the target has never heard of it
			e.Run.Conclude(run.Result{Outcome: run.Imposed(run.ReasonCancelled, "cancelled"), Time: time.Now()})
			c.remember(e)
		}
		asked = append(asked, e)
	}
	patient, stop := context.WithTimeout(ctx, cancelPatience)
	defer stop()
	views, err := c.Watch(patient, asked, Watcher{Follow: true})
	if errors.Is(err, context.DeadlineExceeded) {
		err = nil
	}
	return views, errors.Join(append(errs, err)...)
}

// Remove deletes a run from its target and from the index. With force it first cancels one
// that is live, deletes files that were never collected, and forgets one that it cannot get at.
func (c *Client) Remove(ctx context.Context, e index.Entry, force bool) error {
	if sweep, trial := plan.SplitID(e.Run.ID); trial > 0 {
		return problem.Errorf(problem.BadValue, "%s is a trial, and goes only with its sweep", e.Run.ID).WithFix("run `sortie rm %s`", sweep)
	}
	view, err := c.Status(ctx, e)
	if err == nil && !view.State.Final() && force {
		var views map[string]run.View
		views, err = c.Cancel(ctx, []index.Entry{e})
		if view = views[e.Run.ID]; err != nil && !problem.Has(err, problem.WrongHost) { // its job may still hold nodes
			return err
		}
	}
	switch {
	case err == nil && !view.State.Final():
		return problem.Errorf(problem.RunActive, "run %s is still %s", e.Run.ID, view.State).WithFix("`sortie cancel %s` first, or pass --force", e.Run.ID)
	case err != nil && (!force || ctx.Err() != nil):
		return err
	}
	if !force {
		if err := c.refuseUncollected(ctx, e, view); err != nil {
			return err
		}
	}
	t, reachErr := c.reach(c.whereIs(e))
	if err != nil && !e.Run.State.Final() && !problem.Has(err, problem.DamagedFile) {
		err = fmt.Errorf("it may still be running, as %s: %w", e.Run.NativeID, err)
	} else if err = reachErr; err == nil {
		if cloud, ok := t.(*target.Site); ok {
			c.warnAll(cloud.Vacate(ctx, e.Run.ID, func() { c.report.Say("waiting for the machines of run %s to stop", e.Run.ID) }), "")
		}
		err = c.persist(ctx, func() error { return t.Store().Delete(ctx, run.Folder(e.Run.ID).Root()) })
	}
	if err != nil && (!force || ctx.Err() != nil) {
		return err
	}
	if err != nil {
		c.report.Warn(problem.Warnf(problem.RunForgotten, "run %s is forgotten here, but is still on %s: %v", e.Run.ID, e.Where.Name, err).
			WithFix("`sortie ls --refresh` finds it again"))
	}
	return c.Index.Remove(e.Run.ID)
}

// Sweep frees the space on a target that no run needs.
func (c *Client) Sweep(ctx context.Context, config backend.Config, olderThan time.Duration) (target.Freed, error) {
	t, err := c.reach(config)
	if err != nil {
		return target.Freed{}, err
	}
	return fetch(ctx, c, func() (target.Freed, error) { return t.GC(ctx, olderThan) })
}

// warnAll reports the problems in err as warnings, with what follows from a connection's.
func (c *Client) warnAll(err error, consequence string) {
	for _, p := range problem.From(err) {
		if p.Severity = problem.Warning; isTransient(p) {
			p.Message = strings.TrimRight(p.Message, ".") + consequence
		}
		c.report.Warn(p)
	}
}
