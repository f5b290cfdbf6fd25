package client

import (
	"context"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/run/metrics"
	"github.com/sortie/sortie/internal/store"
)

// Results follows what a run has logged: its metrics, its pictures and its use of the machines.
// It reads only what it is asked for. It is safe for concurrent use.
type Results struct {
	store  store.Store
	folder run.Folder

	mu       sync.RWMutex
	attempts int
	metrics  *metrics.Browser
	// usage and album are nil until they are first asked for. From then on Update follows them too.
	usage *metrics.Browser
	album *metrics.Album
}

// Results returns a new handle for the run's results. It has none until its first Update.
func (s *Stored) Results() *Results {
	st := s.Target.Store()
	return &Results{store: st, folder: run.Folder(s.Plan.ID), metrics: metrics.NewBrowser(st)}
}

// Update reads what is new, and reports whether anything was.
func (r *Results) Update(ctx context.Context) (news bool, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	folders, err := r.folder.MetricsFolders(ctx, r.store)
	if err != nil {
		return false, err
	}
	r.attempts = len(folders)

	var hasMetrics, hasUsage, hasPictures bool
	var group errgroup.Group
	group.Go(func() (err error) {
		hasMetrics, err = r.metrics.Update(ctx, folders)
		return err
	})
	if r.usage != nil {
		group.Go(func() (err error) {
			hasUsage, err = r.usage.Update(ctx, r.inAttempts(r.folder.Usage))
			return err
		})
	}
	if r.album != nil {
		group.Go(func() (err error) {
			hasPictures, err = r.album.Update(ctx, r.store, folders)
			return err
		})
	}
	err = group.Wait()
	return hasMetrics || hasUsage || hasPictures, err
}

// inAttempts returns a key of each attempt so far.
func (r *Results) inAttempts(key func(attempt int) string) []string {
	keys := make([]string, r.attempts)
	for i := range keys {
		keys[i] = key(i + 1)
	}
	return keys
}

// Names lists the metrics, in order.
func (r *Results) Names() []string {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.metrics.Names()
}

// Skipped describes what could not be read.
func (r *Results) Skipped() []string {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.metrics.Skipped()
}

// Plots answers a query for metrics.
func (r *Results) Plots(ctx context.Context, q metrics.Query) ([]metrics.Plot, error) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.metrics.Plots(ctx, q)
}

// Last returns each metric's last value, or nil for one that has diverged.
func (r *Results) Last(ctx context.Context) (map[string]*float64, error) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.metrics.Last(ctx, nil)
}

// Usage returns plots of up to about limit points, of what the run's nodes have used. Their steps are seconds since 1970.
func (r *Results) Usage(ctx context.Context, limit int) ([]metrics.Plot, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.usage == nil {
		usage := metrics.NewBrowser(r.store)
		if _, err := usage.Update(ctx, r.inAttempts(r.folder.Usage)); err != nil {
			return nil, err
		}
		r.usage = usage
	}
	return r.usage.Plots(ctx, metrics.Query{Limit: limit})
}

// Pictures lists those that the run has logged for TensorBoard, by name and step.
func (r *Results) Pictures(ctx context.Context) ([]metrics.Picture, error) {
	if err := r.openAlbum(ctx); err != nil {
		return nil, err
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.album.Pictures(), nil
}

// Picture returns the bytes of one, which are whatever the job gave. An unknown id is fs.ErrNotExist.
func (r *Results) Picture(ctx context.Context, id string) ([]byte, error) {
	if err := r.openAlbum(ctx); err != nil {
		return nil, err
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.album.Read(ctx, r.store, id)
}

func (r *Results) openAlbum(ctx context.Context) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.album != nil {
		return nil
	}
	var album metrics.Album
	if _, err := album.Update(ctx, r.store, r.inAttempts(r.folder.Metrics)); err != nil {
		return err
	}
	r.album = &album
	return nil
}

// Bands answers a query with the mean and spread of each metric over those of some runs that have it.
func Bands(ctx context.Context, members []*Results, q metrics.Query) ([]metrics.Band, error) {
	names := q.Names
	if names == nil {
		logged := map[string]bool{}
		for _, member := range members {
			for _, name := range member.Names() {
				logged[name] = true
			}
		}
		names = slices.Sorted(maps.Keys(logged))
	}

	var bands []metrics.Band
	for _, name := range names {
		all, err := seriesOf(ctx, members, name)
		if err != nil {
			return nil, err
		}
		if all != nil {
			bands = append(bands, metrics.BandOf(all, q.Steps, q.Limit))
		}
	}
	return bands, nil
}

// seriesOf reads all of one metric from each run that has it.
func seriesOf(ctx context.Context, members []*Results, name string) ([]metrics.Series, error) {
	plots := make([][]metrics.Plot, len(members))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelRuns)
	for i, member := range members {
		group.Go(func() (err error) {
			plots[i], err = member.Plots(ctx, metrics.Query{Names: []string{name}})
			return err
		})
	}
	err := group.Wait()

	var all []metrics.Series
	for _, plot := range slices.Concat(plots...) {
		all = append(all, plot.Series)
	}
	return all, err
}
