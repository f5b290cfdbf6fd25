package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/mirror"
)

// Tidy removes the code and the inputs that the job left unchanged, so that a run that
// has ended costs a shared filesystem few files. It may be cut off, and repeated.
func (w InPlace) Tidy(ctx context.Context) (removed mirror.Listing, err error) {
	var was record
	found, err := w.read(ctx, givenName, &was)
	if !found || w.IsTidy() {
		return removed, err
	}
	// Python's caches would keep every folder of the code from being removed.
	var mu sync.Mutex
	var caches []mirror.Entry
	skip := skipper(w.Dir())
	all, _ := mirror.Scan(w.Dir(), func(path string) bool { // What cannot be read stays, and a collect names it.
		skipped := skip(path)
		if skipped && filepath.Base(path) == mirror.PythonCache {
			mu.Lock()
			defer mu.Unlock()
			caches = append(caches, mirror.Entry{Path: text.Raw(path)})
		}
		return skipped
	})
	own, given, err := w.divide(ctx, was, all, false)
	if err != nil {
		return removed, err
	}
	if was.Stage == whole {
		if err := store.PutJSON(ctx, w.Store, w.key(givenName), record{was.Given, tidying}); err != nil && !problem.IsDiskFull(err) {
			return removed, err
		}
	}
	_ = inParallel(ctx, caches, func(e mirror.Entry) error { return os.RemoveAll(string(e.Path)) }) // What stays only takes space.
	if err := w.remove(ctx, all, given); err != nil {
		return removed, fmt.Errorf("removing the unchanged code: %w", err)
	}
	return given, store.PutJSON(ctx, w.Store, w.key(finalName), storedListing{own})
}

// remove deletes some of the entries that a scan has found. A folder stays if anything else is in it.
func (w InPlace) remove(ctx context.Context, all, unwanted mirror.Listing) error {
	path := func(e mirror.Entry) string { return filepath.Join(w.Dir(), string(e.Path)) }
	for _, e := range all.Entries {
		if e.IsDir && e.Mode&0o200 == 0 {
			_ = os.Chmod(path(e), e.Mode|0o200) // If it fails, so does the removal.
		}
	}
	files := unwanted.Where(func(e mirror.Entry) bool { return !e.IsDir })
	err := inParallel(ctx, files.Entries, func(e mirror.Entry) error {
		if err := os.Remove(path(e)); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	})
	for _, e := range slices.Backward(unwanted.Entries) {
		if err == nil && e.IsDir && !isFrame(e.Path) {
			_ = os.Remove(path(e)) // It may hold a virtual environment.
		}
	}
	return err
}
