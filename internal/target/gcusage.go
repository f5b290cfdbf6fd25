package target

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/cache"
	"github.com/sortie/sortie/internal/store/input"
	"github.com/sortie/sortie/internal/store/snapshot"
)

// Usage is what fills a target, and how much of that a GC would free. Its JSON is a public format.
type Usage struct {
	Freed
	// Shares has the kinds of thing that take any room, the largest first.
	Shares []Share `json:"usage"`
	// Runs has every run, the largest first.
	Runs []RunUsage `json:"runs"`
	// Free is the room that is left on the store's disk, if it has one that tells. A quota may allow less.
	Free *int64 `json:"free_bytes,omitempty"`
}

// A Share is what one kind of thing takes.
type Share struct {
	Kind string `json:"kind"`
	Size
}

// RunUsage is what one run's folder takes.
type RunUsage struct {
	ID          string    `json:"id"`
	Name        string    `json:"name"`
	Created     time.Time `json:"created"`
	HasEnded    bool      `json:"has_ended"`
	IsCollected bool      `json:"collected"`
	Size
}

// sharedAreas has all that lies outside the runs' own folders.
var sharedAreas = []struct {
	kind string
	area
}{
	{"code", area{keys: []string{snapshot.PackDir}}},
	{"environments", area{keys: []string{cache.Environments, cache.Downloads, cache.Scratch}, isCache: true}},
	{"images", area{keys: []string{cache.Images}, isCache: true}},
	{"inputs", area{keys: []string{input.BlobDir, input.ManifestDir, cache.Inputs}, isCache: true}},
	{"runners", area{keys: []string{run.RunnerDir}}},
	{"uploads", area{keys: []string{store.PartDir}}},
}

// Usage implements Target.
func (s *Site) Usage(ctx context.Context, olderThan time.Duration) (Usage, error) {
	if s.remote != nil {
		return s.remote.Usage(ctx, olderThan)
	}
	g := &gc{Site: s, olderThan: olderThan, isDryRun: true, wouldBeGone: map[string]bool{}}
	if err := g.run(ctx); err != nil {
		return Usage{}, err
	}
	runs, err := g.measureRuns(ctx)
	if err != nil {
		return Usage{}, err
	}

	ofRuns := Share{Kind: "runs"}
	for _, r := range runs {
		ofRuns.Files += r.Files
		ofRuns.Bytes += r.Bytes
	}
	shares := []Share{ofRuns}
	for _, shared := range sharedAreas {
		size, err := s.measure(ctx, shared.area)
		if err != nil {
			return Usage{}, err
		}
		shares = append(shares, Share{Kind: shared.kind, Size: size})
	}
	shares = slices.DeleteFunc(shares, func(share Share) bool { return share.Files == 0 })
	slices.SortStableFunc(shares, func(a, b Share) int { return cmp.Compare(b.Bytes, a.Bytes) })

	usage := Usage{Freed: g.freed, Shares: shares, Runs: runs}
	if !s.isBucket() {
		if free, err := s.root.Free(); err == nil && free != math.MaxInt64 {
			usage.Free = &free
		}
	}
	return usage, nil
}

// measureRuns also counts the folders that have lost their plans, which have no names.
func (g *gc) measureRuns(ctx context.Context) ([]RunUsage, error) {
	runs := make([]RunUsage, 0, len(g.inventory))
	for id, r := range g.inventory {
		usage := RunUsage{ID: id, Created: r.modified, HasEnded: r.hasEnded}
		if r.plan != nil {
			usage.Name = r.plan.Name
			usage.Created = r.plan.Created
		}
		runs = append(runs, usage)
	}

	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelMeasures)
	for i := range runs {
		group.Go(func() (err error) {
			folder := run.Folder(runs[i].ID)
			runs[i].IsCollected, err = store.Exists(ctx, g.store, folder.Collected())
			if err != nil {
				return err
			}
			runs[i].Size, err = g.measure(ctx, area{keys: []string{folder.Root()}})
			return err
		})
	}
	err := group.Wait()

	slices.SortFunc(runs, func(a, b RunUsage) int { return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.ID, b.ID)) })
	return runs, err
}
