package report

import (
	"context"
	"fmt"
	"sync"
	"time"

	kinds "github.com/sortie/sortie/internal/backend/all"
	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/diagnose"
	"github.com/sortie/sortie/internal/diagnose/why"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/run/metrics"
	"github.com/sortie/sortie/internal/store/secret"
)

// A Builder makes reports of one run, and reads only what is new for each. It is safe for concurrent use.
type Builder struct {
	run *client.Run

	mu sync.Mutex
	// stored is set by the first report, and never changes after that.
	stored *client.Stored
	// latest is the last report, without its series and its diffs. isFinal is set once nothing more can be new.
	latest  Report
	isFinal bool

	metrics metrics.Reader
	series  []metrics.Series

	filesListedAt time.Time
	// images holds the data: addresses of the pictures that were last shown, by their path, size and time.
	images map[string]string
	// diffs holds the differences from other snapshots, by the ids of those.
	diffs map[string][]Diff
}

// NewBuilder returns a builder for a run. It reads nothing yet.
func NewBuilder(r *client.Run) *Builder {
	return &Builder{run: r, diffs: map[string][]Diff{}}
}

const (
	// minPoints and maxPoints bound the points that are shown of one series.
	minPoints = 100
	maxPoints = 4000
	// filesInterval is how often the files of a live run are listed.
	filesInterval = 10 * time.Second
	// shownCurves is how many of a sweep's trials are drawn.
	shownCurves = 10
)

// build returns a report whose series share about this many points.
func (b *Builder) build(ctx context.Context, points int) (Report, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.isFinal {
		// What is kept must outlast the request that first asked for it.
		if err := b.update(context.WithoutCancel(ctx)); err != nil {
			return Report{}, err
		}
		b.isFinal = b.latest.State.Final()
	}

	r := b.latest
	for _, series := range b.series {
		share := min(max(points/len(b.series), minPoints), maxPoints)
		r.Series = append(r.Series, series.Thin(share))
	}
	return r, nil
}

// update reads what is new.
func (b *Builder) update(ctx context.Context) error {
	view, err := b.run.Status(ctx)
	if err != nil {
		return err
	}
	b.latest.AsOf = time.Now()
	if b.stored == nil {
		if err := b.load(ctx); err != nil {
			return err
		}
	}
	// A report is made to be passed on, so credentials are masked in all that it shows.
	b.latest.View, err = secret.Redact(secret.NewRedactor(b.stored.Plan), view)
	if err != nil {
		return err
	}
	b.diagnose(ctx)

	if view.Sweep != nil {
		return b.readCurves(ctx)
	}
	if view.State.Final() || time.Since(b.filesListedAt) > filesInterval {
		b.filesListedAt = time.Now()
		if err := b.listFiles(ctx); err != nil {
			return err
		}
	}
	if err := b.readMetrics(ctx); err != nil {
		return err
	}
	return b.readLog(ctx)
}

// load reads the run's plan.
func (b *Builder) load(ctx context.Context) error {
	stored, err := b.run.Load(ctx)
	if err != nil {
		return err
	}
	redacted, err := secret.Redact(secret.NewRedactor(stored.Plan), stored.Plan)
	if err != nil {
		return err
	}
	b.stored = stored
	b.latest.Plan = redacted
	b.latest.Settings = why.Settings(redacted)
	return nil
}

// diagnose adds why the run has failed, or why trials of a sweep have. The report can do without it.
func (b *Builder) diagnose(ctx context.Context) {
	view := b.latest.View
	mayHaveFailure := view.State != run.Succeeded || view.Trials != nil
	if !view.State.Final() || !mayHaveFailure {
		return
	}
	verdict, err := b.run.Why(ctx, view)
	if err == nil && verdict.Cause != diagnose.None {
		b.latest.Why = &verdict
	}
}

func (b *Builder) readMetrics(ctx context.Context) error {
	hasNews, err := b.stored.ReadMetrics(ctx, &b.metrics)
	if hasNews {
		b.series, b.latest.Skipped = b.metrics.Series()
	}
	return err
}

func (b *Builder) readCurves(ctx context.Context) error {
	record, err := kinds.Runs(b.stored.Target.Store()).Record(ctx, b.run.ID())
	if err != nil {
		return err
	}
	var curves []metrics.Series
	for _, trial := range record.Ranked(b.latest.State) {
		curve := trial.Curve
		if len(curve.Steps) > 1 && len(curves) < shownCurves {
			curve.Name = fmt.Sprint("trial ", trial.Number)
			curves = append(curves, curve)
		}
	}
	b.latest.Curves = curves
	return nil
}
