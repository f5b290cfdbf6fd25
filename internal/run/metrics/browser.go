package metrics

import (
	"context"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/store"
)

// A Browser follows a run's metrics as a Reader does, but reads only what it is asked for, however long the journals are.
// Update must not run beside any other call. The others may run together.
type Browser struct {
	store    store.Store
	journals journals
	byName   map[string]metric
	blocks   blockCache
}

// NewBrowser returns a browser for journals in a store. It reads nothing yet.
func NewBrowser(s store.Store) *Browser {
	return &Browser{store: s, blocks: blockCache{store: s}}
}

// mostRecent is how far a journal may grow before a browser swaps what it holds of it for a newer index.
const mostRecent = 32 << 20

// Update reads what is new in the folders of journals, one for each attempt, and reports whether anything was.
func (b *Browser) Update(ctx context.Context, folders []string) (news bool, err error) {
	news, err = b.journals.update(ctx, b.store, folders, func(f *followed, size int64) error {
		isFirstLook := f.indexSought == 0 && size >= leastIndexed
		if isFirstLook || size-f.indexSought > mostRecent {
			index, err := readIndex(ctx, b.store, f.key)
			if err != nil {
				return err
			}
			if index != nil {
				f.digest = *index
			}
			f.indexSought = size
		}
		if f.Covers >= size {
			return nil
		}
		return f.readOn(ctx, b.store)
	})
	if news {
		b.byName = b.journals.metrics()
	}
	return news, err
}

// Names lists the metrics, in order.
func (b *Browser) Names() []string { return slices.Sorted(maps.Keys(b.byName)) }

// Skipped describes what could not be read.
func (b *Browser) Skipped() []string { return b.journals.skipped(b.byName) }

// A Query asks for plots.
type Query struct {
	// Names is nil for all metrics. A name that the run has not logged is left out of the answer.
	Names []string
	// Steps is nil for all of them.
	Steps *Range
	// Limit is about the most points that a plot may have, or 0 for every point.
	Limit int
}

// Plots answers a query.
func (b *Browser) Plots(ctx context.Context, q Query) ([]Plot, error) {
	names := b.Names()
	if q.Names != nil {
		names = slices.DeleteFunc(slices.Clone(q.Names), func(name string) bool { return b.byName[name] == nil })
	}
	steps := allSteps
	if q.Steps != nil {
		steps = *q.Steps
	}

	plots := make([]Plot, len(names))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(4)
	for i, name := range names {
		group.Go(func() (err error) {
			plots[i], err = b.plot(ctx, b.byName[name], steps, max(q.Limit, 0))
			plots[i].Name = name
			plots[i].Diverged = b.byName[name].hasDiverged()
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return plots, nil
}

// Last returns each metric's last value, or nil for one that has diverged. names is as in a Query.
func (b *Browser) Last(ctx context.Context, names []string) (map[string]*float64, error) {
	plots, err := b.Plots(ctx, Query{Names: names, Limit: 2})
	last := map[string]*float64{}
	for _, plot := range plots {
		last[plot.Name] = plot.Last()
	}
	return last, err
}

func (b *Browser) plot(ctx context.Context, m metric, steps Range, limit int) (Plot, error) {
	pieces, isPlain := piecesOf(m)
	if !isPlain {
		all, err := b.settled(ctx, m)
		return all.within(steps).series("", false).Thin(limit), err
	}

	pieces = piecesWithin(pieces, steps)
	// A piece gives two points, so too few of them would make a plot that is much coarser than was asked for.
	needsEveryPoint := limit == 0 || len(pieces) < limit/4
	if err := b.load(ctx, pieces, needsEveryPoint); err != nil {
		return Plot{}, err
	}
	if slices.ContainsFunc(pieces, func(p piece) bool { return p.points == nil }) {
		return sketch(pieces, limit), nil
	}
	var all points
	for _, p := range pieces {
		all.append(*p.points)
	}
	return all.series("", false).Thin(limit), nil
}

// settled reads all of a metric.
func (b *Browser) settled(ctx context.Context, m metric) (points, error) {
	attempts := make([]points, len(m))
	for i, s := range m {
		for _, t := range s.tracks {
			sealed, err := b.blocks.read(ctx, t, 0, t.sealed())
			if err != nil {
				return points{}, err
			}
			attempts[i].append(sealed)
			attempts[i].append(t.Recent)
		}
	}
	return settle(attempts), nil
}

// load reads the points of the pieces that their stretches cannot stand for, or else of all.
func (b *Browser) load(ctx context.Context, pieces []piece, all bool) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelBlocks)
	for i := range pieces {
		p := &pieces[i]
		if !all && !p.isCut() && !p.isRecent() {
			continue
		}
		group.Go(func() (err error) {
			logged := p.track.Recent
			if !p.isRecent() {
				logged, err = b.blocks.read(ctx, p.track, p.First.Index, p.Last.Index+1)
			}
			p.take(logged)
			return err
		})
	}
	return group.Wait()
}
