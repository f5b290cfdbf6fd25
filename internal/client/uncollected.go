package client

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
)

// markCollected notes on the target that the run's files have come home, so that every machine of the user's knows.
// If that fails, `rm` only asks for --force.
func (r *Run) markCollected(ctx context.Context) {
	if connection, err := r.connect(); err == nil {
		_ = connection.Store().Put(ctx, run.Folder(r.ID()).Collected(), store.Bytes(nil))
	}
}

// refuseUncollected returns an error if the run has files that are nowhere but on its target.
func (r *Run) refuseUncollected(ctx context.Context, view run.View) error {
	connection, err := r.connect()
	if err != nil {
		return err
	}
	isCollected, err := retryFor(ctx, r.client.reporter, func() (bool, error) {
		return store.Exists(ctx, connection.Store(), run.Folder(r.ID()).Collected())
	})
	if err != nil || isCollected {
		return err
	}

	runs := []*Run{r}
	for _, trial := range view.Trials {
		runs = append(runs, r.Trial(trial.Trial))
	}
	total, err := countFiles(ctx, runs)
	if err != nil {
		return err
	}

	const fix = "`sortie collect %s` brings them home; `sortie rm --force %[1]s` deletes them all the same"
	if total.files > 0 {
		return problem.Errorf(problem.NotCollected, "run %s has %s, %s, and was never collected in full",
			r.ID(), text.Count(total.files, "file"), units.Size(total.bytes)).WithFix(fix, r.ID())
	}
	if total.warnings != nil {
		return problem.Errorf(problem.NotCollected, "run %s may have files that were never collected: %s",
			r.ID(), total.warnings[0]).WithFix(fix, r.ID())
	}
	return nil
}

// A fileCount sums up what some runs have produced.
type fileCount struct {
	files int
	bytes int64
	// warnings say why there may be more.
	warnings []string
}

func countFiles(ctx context.Context, runs []*Run) (fileCount, error) {
	var mu sync.Mutex
	var total fileCount
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for _, r := range runs {
		group.Go(func() error {
			produced, err := r.listFiles(ctx)
			if problem.Has(err, problem.RunNotFound) {
				return nil
			}
			if err != nil {
				return err
			}

			count, size := produced.Totals()
			mu.Lock()
			defer mu.Unlock()
			total.files += count
			total.bytes += size
			total.warnings = append(total.warnings, produced.Warnings...)
			return nil
		})
	}
	err := group.Wait()
	return total, err
}
