package node

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/run/metrics"
	"github.com/sortie/sortie/internal/store/journal"
	"github.com/sortie/sortie/internal/store/mirror"
)

// followMetrics journals what the job logs from now on. The function that it returns takes the rest.
func (n *node) followMetrics(ctx context.Context) (finish func(), err error) {
	// A folder that nodes share is followed by the first of them.
	var roots []string
	if n.Number == 0 || !n.Plan.SharesFolder() {
		roots = append(roots, n.folders.work)
	}
	if n.Number == 0 || n.Plan.Target.Traits.DiskDiesWithRun {
		roots = append(roots, n.folders.outputs())
	}
	inputs := slices.Collect(maps.Values(n.inputPaths()))
	skip := func(dir string) bool { return mirror.IsDisposable(dir) || slices.Contains(inputs, dir) }
	harvester := metrics.NewHarvester(n.folders.metrics, skip, roots...)
	writer, err := journal.NewWriter(n.Store, n.folder.MetricsOf(n.Attempt, n.Number), os.TempDir())
	if err != nil {
		return nil, err
	}
	n.tasks.Go(func() {
		var nextDiscovery time.Time
		for began, pause := time.Now(), 500*time.Millisecond; backoff.Sleep(ctx, pause) == nil; {
			// However large the folders, looking takes a small part of one CPU.
			if now := time.Now(); now.After(nextDiscovery) {
				harvester.Discover()
				nextDiscovery = now.Add(min(300*time.Since(now), time.Minute))
			}
			now := time.Now()
			_ = harvester.Harvest(writer, false) // a store that fails is reported at the end
			pause = min(max(time.Since(began)/50, 500*time.Millisecond, 100*time.Since(now)), 10*time.Second)
		}
	})
	return func() {
		harvester.Discover()
		if err, closeErr := harvester.Harvest(writer, true), writer.Close(); err != nil || closeErr != nil {
			n.note("some metrics of %s were not stored: %v", n.self, errors.Join(err, closeErr))
			return
		}
		_ = os.Remove(n.folders.metrics) // The job may never have written it.
	}, nil
}
