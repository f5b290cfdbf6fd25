package target

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/workspace"
)

// A Size is how much something takes. Its JSON is a public format.
type Size struct {
	Files int   `json:"files"`
	Bytes int64 `json:"bytes"`
	// IsPartial is set if there was no time to count it all.
	IsPartial bool `json:"partial,omitempty"`
}

func (s *Size) addFile(bytes int64) {
	s.Files++
	s.Bytes += bytes
}

// A Folder is a run's, on its target. Its JSON is a public format.
type Folder struct {
	// Path is an address, if the store is a bucket.
	Path string `json:"path"`
	// Work is the path of the job's working folder, if that lies in it.
	Work string `json:"work,omitempty"`
	// Size is what removing the run would free.
	Size
}

// A MeasureRequest asks for the folders of some runs.
type MeasureRequest struct {
	Runs []string `json:"runs"`
	// Patience, unless it is 0, is how long each may be counted for.
	Patience time.Duration `json:"patience"`
}

// parallelMeasures is how many runs are counted at once.
const parallelMeasures = 8

// Measure implements Target.
func (s *Site) Measure(ctx context.Context, q MeasureRequest) (map[string]Folder, error) {
	if s.remote != nil {
		return s.remote.Measure(ctx, q)
	}
	var mu sync.Mutex
	folders := map[string]Folder{}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelMeasures)
	for _, id := range q.Runs {
		group.Go(func() error {
			p, err := s.runs.Plan(ctx, id)
			if problem.Has(err, problem.RunNotFound) {
				return nil
			}
			if err != nil {
				return err
			}
			folder, err := s.measureRun(ctx, p, q.Patience)

			mu.Lock()
			defer mu.Unlock()
			folders[id] = folder
			return err
		})
	}
	return folders, group.Wait()
}

func (s *Site) measureRun(ctx context.Context, p *plan.Plan, patience time.Duration) (Folder, error) {
	key := run.Folder(p.ID).Root()
	folder := Folder{Path: s.config.Root + "/" + key}
	if !s.isBucket() {
		folder.Path = s.root.Path(key)
		work := filepath.Join(folder.Path, workspace.WorkingFolder(p, 0))
		if _, err := os.Stat(work); err == nil {
			folder.Work = work
		}
	}

	counting := ctx
	if patience > 0 {
		var cancel context.CancelFunc
		counting, cancel = context.WithTimeout(ctx, patience)
		defer cancel()
	}
	var err error
	folder.Size, err = s.measure(counting, area{keys: []string{key}})
	if err != nil && counting.Err() != nil {
		folder.IsPartial = true
		return folder, ctx.Err()
	}
	return folder, err
}

// An area is some folders that are measured together.
type area struct {
	keys []string
	// isCache is set if they lie in the cache, which may be apart from the store.
	isCache bool
}

// measure counts what lies in an area. If ctx ends, it returns what it has counted so far with the error.
func (s *Site) measure(ctx context.Context, a area) (Size, error) {
	if bucket, ok := s.store.(store.Bucket); ok {
		return measureInBucket(ctx, bucket, a)
	}
	if a.isCache {
		return measureOnDisk(ctx, s.cache, a)
	}
	return measureOnDisk(ctx, s.root, a)
}

func measureInBucket(ctx context.Context, bucket store.Bucket, a area) (Size, error) {
	var size Size
	for _, key := range a.keys {
		for value, err := range bucket.Walk(ctx, key, "") {
			if err != nil {
				return size, err
			}
			size.addFile(value.Size)
		}
	}
	return size, nil
}

// measureOnDisk counts a file with several names once. One that the cache shares with a run, as it does an input's,
// belongs to the cache. What cannot be read is left out.
func measureOnDisk(ctx context.Context, top dir.Store, a area) (Size, error) {
	var size Size
	// namesSeen is by inode.
	namesSeen := map[uint64]uint64{}
	count := func(info fs.FileInfo) {
		inode, names := hardLinks(info)
		if names > 1 {
			namesSeen[inode]++
		}
		isFirst := namesSeen[inode] == 1
		isLast := namesSeen[inode] == names
		if names <= 1 || a.isCache && isFirst || !a.isCache && isLast {
			size.addFile(info.Size())
		}
	}

	for _, key := range a.keys {
		err := filepath.WalkDir(top.Path(key), func(_ string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				if info, err := entry.Info(); err == nil {
					count(info)
				}
			}
			return ctx.Err()
		})
		if err != nil {
			return size, err
		}
	}
	return size, nil
}
