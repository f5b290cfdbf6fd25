package node

import (
	"context"
	"errors"
	"io"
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
	inputs := slices.Collect(maps.Values(n.inputPaths()))
	skip := func(dir string) bool { return mirror.IsDisposable(dir) || slices.Contains(inputs, dir) }
	harvester := metrics.NewHarvester(n.folders.metrics, skip, n.metricsRoots()...)
	writer, err := journal.NewWriter(n.Store, n.folder.MetricsOf(n.Attempt, n.Number), os.TempDir())
	if err != nil {
		return nil, err
	}
	n.tasks.Go(func() { keepHarvesting(ctx, harvester, io.MultiWriter(&n.news, writer)) })

	return func() {
		harvester.Discover()
		harvestErr := harvester.HarvestLast(writer)
		closeErr := writer.Close()
		if err := errors.Join(harvestErr, closeErr); err != nil {
			n.note("some metrics of %s were not stored: %v", n.self, err)
			return
		}
		_ = os.Remove(n.folders.metrics) // The job may never have written it.
	}, nil
}

// metricsRoots returns the folders in which this node looks for metrics.
// A folder that nodes share is followed by the first of them.
func (n *node) metricsRoots() []string {
	var roots []string
	if n.Number == 0 || !n.Plan.SharesFolder() {
		roots = append(roots, n.folders.work)
	}
	if n.Number == 0 || n.Plan.Target.Traits.DiskDiesWithRun {
		roots = append(roots, n.folders.outputs())
	}
	return roots
}

// keepHarvesting paces itself so that, however large the folders are, looking takes a small part of one CPU.
func keepHarvesting(ctx context.Context, harvester *metrics.Harvester, to io.Writer) {
	const leastPause = 500 * time.Millisecond
	began := time.Now()
	pause := leastPause
	var nextDiscovery time.Time
	for backoff.Sleep(ctx, pause) == nil {
		if now := time.Now(); now.After(nextDiscovery) {
			harvester.Discover()
			nextDiscovery = now.Add(min(300*time.Since(now), time.Minute))
		}

		now := time.Now()
		_ = harvester.Harvest(to) // A store that fails is reported at the end.
		pause = min(max(time.Since(began)/50, leastPause, 100*time.Since(now)), 10*time.Second)
	}
}
