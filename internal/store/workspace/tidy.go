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
	"github.com/sortie/sortie/internal/store/mirror"
)

// Tidy removes the code and the inputs that the job left unchanged, so that a run that
// has ended costs a shared filesystem few files. It may be cut off, and repeated.
func (w InPlace) Tidy(ctx context.Context) (removed mirror.Listing, err error) {
	var was record
	found, err := w.read(ctx, givenName, &was)
	if err != nil {
		return removed, err
	}
	if !found || w.IsTidy() {
		return removed, nil
	}

	all, caches := w.scanWithCaches()
	own, given, err := w.divideEnded(ctx, was, all)
	if err != nil {
		return removed, err
	}
	if was.Stage == whole {
		// A full disk must not stop the very step that frees some of it.
		err := w.write(ctx, givenName, record{Given: was.Given, Stage: tidying})
		if err != nil && !problem.IsDiskFull(err) {
			return removed, err
		}
	}

	// Python's caches would keep every folder of the code from being removed. One that stays only takes space.
	_ = inParallel(ctx, caches, func(e mirror.Entry) error { return os.RemoveAll(string(e.Path)) })
	if err := w.remove(ctx, all, given); err != nil {
		return removed, fmt.Errorf("removing the unchanged code: %w", err)
	}
	return given, w.write(ctx, finalName, storedListing{Listing: own})
}

// scanWithCaches is Scan that also returns Python's caches and sortie's .git folders, by their whole paths.
// What cannot be read is left out. It then stays, and a collect names it.
func (w InPlace) scanWithCaches() (all mirror.Listing, caches []mirror.Entry) {
	var mu sync.Mutex
	skip := skipper(w.Dir())
	all, _ = mirror.Scan(w.Dir(), func(path string) bool {
		skipped := skip(path)
		if skipped && (filepath.Base(path) == mirror.PythonCache || mirror.IsGivenRepository(path)) {
			mu.Lock()
			defer mu.Unlock()
			caches = append(caches, mirror.Entry{Path: text.Raw(path)})
		}
		return skipped
	})
	return all, caches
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
	if err != nil {
		return err
	}

	for _, e := range slices.Backward(unwanted.Entries) {
		if e.IsDir && !isFrame(e.Path) {
			_ = os.Remove(path(e)) // It may hold a virtual environment.
		}
	}
	return nil
}
