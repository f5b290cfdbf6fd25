package target

import (
	"context"
	"crypto/rand"
	"errors"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/safefile"
	"github.com/sortie/sortie/internal/store"
)

// A gc marks that it is under way, rereads the plans, and only then deletes.
// A submit writes its plan, waits out any mark, and only then checks its packs and inputs.
// So either the gc sees the plan, or the submit sees what was deleted.
const (
	// markDir is part of the stored format, and has nothing to do with hyperparameter sweeps.
	markDir = "sweeps"
	// A mark older than markLife is a dead gc's. A live one takes a new mark at half that.
	markLife = 2 * time.Minute
)

// markedStores returns the stores that get a mark. A cache of its own may also be that of other targets.
func (s *Site) markedStores() []store.Store {
	if s.cache == s.root {
		return []store.Store{s.store}
	}
	return []store.Store{s.store, s.cache}
}

// mark leaves a new mark, and returns its key. With an error, a part of it may be there all the same.
func (s *Site) mark(ctx context.Context) (key string, err error) {
	key = markDir + "/" + rand.Text()
	for _, marked := range s.markedStores() {
		if err := marked.Create(ctx, key, nil); err != nil {
			return key, err
		}
	}
	return key, nil
}

// unmark removes a mark, if key names one.
func (s *Site) unmark(ctx context.Context, key string) error {
	if key == "" {
		return nil
	}
	var errs []error
	for _, marked := range s.markedStores() {
		errs = append(errs, marked.Delete(context.WithoutCancel(ctx), key))
	}
	return errors.Join(errs...)
}

// listMarks lists the marks of all gcs, live or dead.
func (s *Site) listMarks(ctx context.Context) ([]store.Entry, error) {
	var marks []store.Entry
	for _, marked := range s.markedStores() {
		entries, err := store.Entries(ctx, marked, markDir)
		if err != nil {
			return nil, err
		}
		marks = append(marks, entries...)
	}
	return marks, nil
}

// awaitGC waits for the marks that are there now. Whoever leaves a later one will see the plan.
func (s *Site) awaitGC(ctx context.Context) error {
	first, err := s.listMarks(ctx)
	if err != nil || len(first) == 0 {
		return err
	}

	storeIsAhead := time.Until(s.storeTime(ctx))
	isAwaited := func(mark store.Entry) bool {
		wasThere := slices.ContainsFunc(first, func(e store.Entry) bool { return e.Name == mark.Name })
		age := time.Since(mark.Modified) + storeIsAhead
		return wasThere && !safefile.IsTemp(mark.Name) && age < markLife
	}
	backoff.Until(ctx, markLife, func() bool {
		var marks []store.Entry
		marks, err = s.listMarks(ctx)
		return err != nil || !slices.ContainsFunc(marks, isAwaited)
	})
	return err
}

// storeTime returns the time by the clock that stamps the store's files, which on a file server may be
// far from this host's. It writes a file to find out. If nothing can be written, this host's must do.
func (s *Site) storeTime(ctx context.Context) time.Time {
	name := filepath.Base(safefile.TempName(""))
	key := path.Join(markDir, name)
	defer func() {
		_ = s.store.Delete(context.WithoutCancel(ctx), key) // If this fails, a later gc deletes it.
	}()
	if err := s.store.Create(ctx, key, nil); err != nil {
		return time.Now()
	}

	entries, _ := s.storage.listAll(ctx, markDir)
	for _, entry := range entries {
		if entry.Name == name {
			return entry.Modified
		}
	}
	return time.Now()
}
