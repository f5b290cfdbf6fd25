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

// A sweep marks that it is under way, rereads the plans, and only then deletes.
// A submit writes its plan, waits out any mark, and only then checks its packs.
// So either the sweep sees the plan, or the submit sees what was deleted.
const (
	markDir = "sweeps"
	// A mark older than markLife is a dead sweep's; a live one stops at half that.
	markLife = 2 * time.Minute
)

func (s *Site) mark(ctx context.Context) (unmark func() error, err error) {
	key := markDir + "/" + rand.Text()
	unmark = func() error { return s.store.Delete(context.WithoutCancel(ctx), key) }
	if err = s.store.Create(ctx, key, nil); err != nil {
		_ = unmark() // in case it was made all the same
	}
	return unmark, err
}

func (s *Site) awaitSweeps(ctx context.Context) error {
	marks, err := store.Entries(ctx, s.store, markDir)
	if marks == nil {
		return err
	}
	ahead := time.Until(s.storeTime(ctx))
	backoff.Until(ctx, markLife, func() bool {
		marks, err = store.Entries(ctx, s.store, markDir)
		return !slices.ContainsFunc(marks, func(mark store.Entry) bool {
			return !safefile.IsTemp(mark.Name) && time.Since(mark.Modified)+ahead < markLife
		})
	})
	return err
}

// storeTime returns the time by the clock that stamps the store's files, which on a file server
// may be far from this host's. If nothing can be written, this host's must do.
func (s *Site) storeTime(ctx context.Context) time.Time {
	name := filepath.Base(safefile.TempName(""))
	key := path.Join(markDir, name)
	defer func() { _ = s.store.Delete(context.WithoutCancel(ctx), key) }() // or a later sweep does
	if s.store.Create(ctx, key, nil) == nil {
		entries, _ := s.listAll(ctx, markDir)
		if i := slices.IndexFunc(entries, func(e store.Entry) bool { return e.Name == name }); i >= 0 {
			return entries[i].Modified
		}
	}
	return time.Now()
}
