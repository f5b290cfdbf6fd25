package client

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/client/index"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/target"
)

// markCollected notes on the target that a run's files have come home, so that every machine of the user's knows.
func (c *Client) markCollected(ctx context.Context, e index.Entry) {
	if t, err := c.reach(c.whereIs(e)); err == nil {
		_ = t.Store().Put(ctx, run.Folder(e.Run.ID).Collected(), store.Bytes(nil)) // Without it, `rm` only asks for --force.
	}
}

// refuseUncollected returns an error if a run has files that are nowhere but on its target.
func (c *Client) refuseUncollected(ctx context.Context, e index.Entry, view run.View) error {
	t, err := c.reach(c.whereIs(e))
	if err != nil {
		return err
	}
	collected, err := fetch(ctx, c, func() (bool, error) { return store.Exists(ctx, t.Store(), run.Folder(view.ID).Collected()) })
	if collected || err != nil {
		return err
	}
	ids := []string{view.ID}
	for _, trial := range view.Trials {
		ids = append(ids, plan.TrialID(view.ID, trial.Trial))
	}
	var mu sync.Mutex
	var count int
	var bytes int64
	var warnings []string
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for _, id := range ids {
		group.Go(func() error {
			files, err := fetch(ctx, c, func() (target.Files, error) { return t.Files(ctx, id) })
			if problem.Has(err, problem.RunNotFound) {
				return nil
			}
			n, size := files.Totals()
			mu.Lock()
			defer mu.Unlock()
			count, bytes = count+n, bytes+size
			warnings = append(warnings, files.Warnings...)
			return err
		})
	}
	const fix = "`sortie collect %s` brings them home; `sortie rm --force %[1]s` deletes them all the same"
	switch err := group.Wait(); {
	case err != nil:
		return err
	case count > 0:
		return problem.Errorf(problem.NotCollected, "run %s has %s, %s, and was never collected in full", view.ID, text.Count(count, "file"), units.Size(bytes)).WithFix(fix, view.ID)
	case warnings != nil:
		return problem.Errorf(problem.NotCollected, "run %s may have files that were never collected: %s", view.ID, warnings[0]).WithFix(fix, view.ID)
	}
	return nil
}
