package target

import (
	"context"
	"errors"
	"path"
	"regexp"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/safefile"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/snapshot"
)

// A run's folder has no plan while a submit fills it; after this long, none is coming.
const abandonedAfter = 24 * time.Hour

// A sweep is one gc of a store.
type sweep struct {
	Freed
	olderThan time.Duration
	// now is by the store's clock.
	now  time.Time
	runs inventory
}

type garbage struct {
	key  string
	size int64
}

// GC implements Target. Machines come first, since they cost far more than bytes.
func (s *Site) GC(ctx context.Context, olderThan time.Duration) (Freed, error) {
	var strays []backend.Stray
	var strayErr error
	if fleet, ok := s.backend.(backend.Fleet); ok {
		strays, strayErr = fleet.DeleteStrays(ctx)
	}
	w := &sweep{olderThan: olderThan, now: s.storeTime(ctx)}
	for _, m := range strays {
		w.Machines = append(w.Machines, m.Name)
	}
	err := s.sweep(ctx, w)
	return w.Freed, errors.Join(strayErr, err)
}

func (s *Site) sweep(ctx context.Context, w *sweep) (err error) {
	// Looking at a run that has died unseen records its end, and frees its secrets and machines.
	w.runs, _ = s.takeStock(ctx, nil) // what cannot be read is tried again below
	for _, err := range s.Watch(ctx, Query{Runs: w.runs.unsettled()}) {
		if err != nil {
			return err
		}
	}
	if w.runs, err = s.takeStock(ctx, w.runs); err != nil {
		return err
	}
	candidates, err := s.findGarbage(ctx, w)
	if err == nil {
		err = s.sweepCache(ctx, w)
	}
	// On a full disk there is no room for the mark until something has gone. Nor is there any for a plan.
	for len(candidates) > 0 && err == nil {
		var unmark func() error
		if unmark, err = s.mark(ctx); err == nil {
			return errors.Join(s.discardMarked(ctx, w, candidates), unmark())
		}
		if problem.IsDiskFull(err) {
			if w.runs, err = s.takeStock(ctx, w.runs); err == nil && !w.runs.pinned()[candidates[0].key] {
				err = s.discard(ctx, w, candidates[0])
			}
			candidates = candidates[1:]
		}
	}
	return err
}

// discardMarked deletes the candidates that no plan has come to need.
func (s *Site) discardMarked(ctx context.Context, w *sweep, candidates []garbage) (err error) {
	deadline := time.Now().Add(markLife / 2)
	if err := backoff.Sleep(ctx, time.Second); err != nil { // for a plan on its way through a shared filesystem
		return err
	}
	w.runs, err = s.takeStock(ctx, w.runs)
	pinned := w.runs.pinned()
	for i := 0; err == nil && i < len(candidates); i++ {
		if time.Now().After(deadline) {
			return problem.Errorf(problem.GCUnfinished, "gc stopped, so as not to hold up submits").WithFix("run it again for the rest")
		}
		if !pinned[candidates[i].key] {
			err = s.discard(ctx, w, candidates[i])
		}
	}
	return err
}

func (s *Site) discard(ctx context.Context, w *sweep, g garbage) error {
	w.Files, w.Bytes = w.Files+1, w.Bytes+g.size
	return s.store.Delete(ctx, g.key)
}

func (s *Site) findGarbage(ctx context.Context, w *sweep) (found []garbage, err error) {
	for _, r := range w.runs {
		if folder := run.Folder(r.Name); r.plan == nil {
			// With attempts it lost its plan to a purge, and may hold results.
			if attempts, err := store.Entries(ctx, s.store, folder.Attempts()); err == nil && attempts == nil && w.now.Sub(s.lastWrite(ctx, folder.Root(), r.Entry)) > abandonedAfter {
				found = append(found, garbage{key: folder.Root()})
			}
		}
	}
	pinned := w.runs.pinned()
	for _, folder := range []string{snapshot.PackDir, run.RunnerDir, markDir} {
		files, err := s.listAll(ctx, folder)
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			key, needed := path.Join(folder, file.Name), w.olderThan
			if folder == markDir || safefile.IsTemp(file.Name) {
				needed = max(w.olderThan, time.Hour) // it may be in use
			}
			switch {
			case pinned[key] || !isOurs(folder, file.Name):
			case w.now.Sub(file.Modified) >= needed:
				found = append(found, garbage{key, file.Size})
			default:
				w.TooNew += file.Size
			}
		}
	}
	return found, nil
}

// lastWrite returns a folder's time. In a bucket, only what is in it has one.
func (s *Site) lastWrite(ctx context.Context, key string, folder store.Entry) time.Time {
	if bucket, ok := s.store.(store.Bucket); ok {
		for e, err := range bucket.Walk(ctx, key, "") {
			if err != nil {
				return time.Now()
			} else if e.Modified.After(folder.Modified) {
				folder.Modified = e.Modified
			}
		}
	}
	return folder.Modified
}

var (
	hashName   = text.Pattern(`^[0-9a-f]{40}$`)
	randomName = text.Pattern(`^[A-Z2-7]{26}$`)
)

var ownNames = map[string]func() *regexp.Regexp{
	snapshot.PackDir: text.Pattern(`^[0-9a-f]{40}(\` + snapshot.SuspectSuffix + `)?$`),
	run.RunnerDir:    text.Pattern(`^(runner|sortie)-[0-9a-f]{16}(-\w+)?$`),
	markDir:          randomName,
}

// isOurs keeps a sweep off the user's own files, should the root be a folder that has a bin of its own.
func isOurs(folder, name string) bool {
	return safefile.IsTemp(name) || ownNames[folder]().MatchString(name)
}
