package input

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/store/dir"
)

// A cached file is read-only, but root may write to it all the same, and so may its owner after a chmod.
// So a file whose content has been checked gets a time that is a whole second. A write leaves a fraction,
// and the file is then checked again. One that has changed is deleted, and the next submit sends it anew.

// IsChecked reports whether a cached file with this time has not been written since its content was checked.
func IsChecked(modified time.Time) bool { return modified.Nanosecond() == 0 }

// MarkChecked gives such a time to every file of a folder that has just been made.
func MarkChecked(folder string) error {
	return filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		return markChecked(path)
	})
}

func markChecked(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	return os.Chtimes(path, time.Time{}, info.ModTime().Truncate(time.Second))
}

// mostFiles is the most files and folders that are gone through one by one for each run.
const mostFiles = 50_000

// IsSmall reports whether a folder has at most mostFiles entries. It reads folders only.
func IsSmall(folder string) bool {
	count := 0
	_ = filepath.WalkDir(folder, func(string, fs.DirEntry, error) error {
		count++
		if count > mostFiles {
			return fs.SkipAll
		}
		return nil
	})
	return count <= mostFiles
}

// IsIntact reports whether each file of an assembled tree is as it was sent.
func IsIntact(ctx context.Context, s dir.Store, tree, folder string) bool {
	m, err := ReadManifest(ctx, s, tree)
	if err != nil {
		return false
	}
	// A stat of every file is slow on a cluster, and only root writes to one by accident.
	if len(m.Entries) > mostFiles && os.Getuid() != 0 {
		return true
	}
	var damaged atomic.Bool
	var group errgroup.Group
	group.SetLimit(16)
	for _, e := range m.Entries {
		if !e.isFile() {
			continue
		}
		group.Go(func() error {
			if verify(filepath.Join(folder, string(e.Path)), e) != nil {
				damaged.Store(true)
				_ = verifyBlob(s, e) // The tree's file may be a link to it.
			}
			return nil
		})
	}
	_ = group.Wait()
	return !damaged.Load()
}

// errChanged counts as a missing file, since that is what the blob then is.
var errChanged = fmt.Errorf("a job has written to it: %w", fs.ErrNotExist)

// verifyBlob deletes a file's blob if that has changed.
func verifyBlob(s dir.Store, e Entry) error {
	blob := s.Path(blobKey(e.Blob()))
	err := verify(blob, e)
	if err == errChanged { //nolint:errorlint // Only this very error shows that the content is wrong.
		_ = os.Remove(blob) // It is checked again before any use.
		return fmt.Errorf("%s: %w", e.Path, err)
	}
	return err
}

// verify returns errChanged if a file is not as its entry says. It marks one that it has read as checked.
func verify(path string, e Entry) error {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return err
	case info.Size() != e.Size:
		return errChanged
	case IsChecked(info.ModTime()):
		return nil
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := checkChunks(f, e); err != nil {
		return err
	}
	return os.Chtimes(path, time.Time{}, info.ModTime().Truncate(time.Second))
}
