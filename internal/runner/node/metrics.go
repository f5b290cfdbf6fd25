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
	"github.com/sortie/sortie/internal/store/mirror"
)

// followMetrics journals what the job logs from now on. The function that it returns takes the rest.
func (n *node) followMetrics(ctx context.Context) (finish func(), err error) {
	inputs := slices.Collect(maps.Values(n.inputPaths()))
	skip := func(dir string) bool { return mirror.IsDisposable(dir) || slices.Contains(inputs, dir) }
	harvester := metrics.NewHarvester(n.folders.metrics, skip, n.metricsRoots()...)
	n.printed, err = metrics.NewPrinted(n.Plan.MetricPatterns)
	if err != nil {
		return nil, err
	}
	recorder := metrics.NewRecorder(n.Store, n.folder.MetricsOf(n.Attempt, n.Number), os.TempDir())
	sink := newsSink{Sink: recorder, news: &n.news}
	n.tasks.Go(func() {
		keepHarvesting(ctx, harvester.Discover, func() {
			// A store that fails is reported at the end.
			_ = harvester.Harvest(sink)
			_ = n.printed.Harvest(sink)
			_ = recorder.UpdateIndex(context.WithoutCancel(ctx))
		})
	})

	return func() {
		harvester.Discover()
		filesErr := harvester.HarvestLast(recorder)
		printedErr := n.printed.HarvestLast(recorder)
		closeErr := recorder.Close(context.WithoutCancel(ctx))
		if err := errors.Join(filesErr, printedErr, closeErr); err != nil {
			n.note("some metrics of %s were not stored: %v", n.self, err)
			return
		}
		_ = os.Remove(n.folders.metrics) // The job may never have written it.
	}, nil
}

// A newsSink takes each batch for news of the job.
type newsSink struct {
	metrics.Sink
	news *news
}

func (s newsSink) Add(b *metrics.Batch) error {
	s.news.note()
	return s.Sink.Add(b)
}

// watchOutput returns the function that sees what one of the job's processes prints.
func (n *node) watchOutput() func([]byte) {
	findMetrics := n.printed.Follow()
	return func(output []byte) {
		n.news.note()
		findMetrics(output)
	}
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
func keepHarvesting(ctx context.Context, discover, harvest func()) {
	const leastPause = 500 * time.Millisecond
	began := time.Now()
	pause := leastPause
	var nextDiscovery time.Time
	for backoff.Sleep(ctx, pause) == nil {
		if now := time.Now(); now.After(nextDiscovery) {
			discover()
			nextDiscovery = now.Add(min(300*time.Since(now), time.Minute))
		}

		now := time.Now()
		harvest()
		pause = min(max(time.Since(began)/50, leastPause, 100*time.Since(now)), 10*time.Second)
	}
}
