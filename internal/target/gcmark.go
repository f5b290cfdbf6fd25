package target

import (
	"context"
	"crypto/rand"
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

// hasCacheApart reports whether the cache is a folder of its own. It may then be that of other targets too.
func (s *Site) hasCacheApart() bool { return s.cache != s.root }

// mark leaves a mark beside some garbage, and returns it. With an error it may be there all the same.
func (g *gc) mark(ctx context.Context, beside garbage) (garbage, error) {
	mark := garbage{key: markDir + "/" + rand.Text(), isInCacheApart: beside.isInCacheApart}
	return mark, g.storeOf(mark).Create(ctx, mark.key, nil)
}

// unmark does nothing for the zero value.
func (g *gc) unmark(ctx context.Context, mark garbage) error {
	if mark.key == "" {
		return nil
	}
	return g.storeOf(mark).Delete(context.WithoutCancel(ctx), mark.key)
}

// listMarks lists the marks, live or dead, that lie beside what the run needs.
func (s *submit) listMarks(ctx context.Context) ([]store.Entry, error) {
	marks, err := store.Entries(ctx, s.store, markDir)
	if err != nil || !s.hasCacheApart() || len(s.Plan.Trees()) == 0 {
		return marks, err
	}
	inCache, err := store.Entries(ctx, s.cache, markDir)
	return append(marks, inCache...), err
}

// awaitGC waits for the marks that are there now. Whoever leaves a later one will see the plan.
func (s *submit) awaitGC(ctx context.Context) error {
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
