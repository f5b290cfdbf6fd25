package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
)

// RequestCancel asks the run to stop, and does not wait for it.
func (r *Run) RequestCancel(ctx context.Context) error {
	connection, err := r.connect()
	if err != nil {
		return err
	}
	return retry(ctx, r.client.reporter, func() error {
		err := connection.Cancel(ctx, r.ID())
		if !problem.Has(err, problem.RunNotFound) {
			return err
		}
		if r.Entry.Run.State != run.Preparing {
			return nil
		}
		// Should its submit still arrive, the runner finds this and does nothing.
		return connection.Store().Put(ctx, run.Folder(r.ID()).Cancel(), store.Bytes(nil))
	})
}

// cancelTimeout covers a grace and a save. A run that takes longer is still stopping.
const cancelTimeout = time.Minute

// Cancel stops runs and waits, for a while, until they have ended. It returns the last view of each that it has seen.
func (c *Client) Cancel(ctx context.Context, runs []*Run) (map[string]run.View, error) {
	var errs []error
	var stopping []*Run
	for _, r := range runs {
		if err := r.RequestCancel(ctx); err != nil {
			errs = append(errs, fmt.Errorf("run %s was not cancelled: %w", r.ID(), problem.First(err)))
			continue
		}
		entry := r.Entry
		if entry.Run.State == run.Preparing {
			// This is what stands if the target has never heard of the run.
			entry.Run.Conclude(run.Result{Outcome: run.Imposed(run.ReasonCancelled, "cancelled"), Time: time.Now()})
			c.remember(entry)
		}
		stopping = append(stopping, c.Run(entry))
	}

	ctx, stop := context.WithTimeout(ctx, cancelTimeout)
	defer stop()
	views, err := c.Watch(ctx, stopping, Watcher{Follow: true})
	if !errors.Is(err, context.DeadlineExceeded) {
		errs = append(errs, err)
	}
	return views, errors.Join(errs...)
}
