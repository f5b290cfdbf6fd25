package workspace

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/store/mirror"
)

// Scan lists the job's folders in dir, less its caches and virtual environments.
func Scan(dir string) (mirror.Listing, error) { return mirror.Scan(dir, skipper(dir)) }

// skipper returns the function that says which paths below dir are no files of the job's.
func skipper(dir string) func(path string) bool {
	outputs := filepath.Join(dir, Outputs) + string(filepath.Separator)
	return func(path string) bool {
		if filepath.Dir(path) == dir {
			return !isTop(filepath.Base(path))
		}
		return !strings.HasPrefix(path, outputs) && mirror.IsDisposable(path)
	}
}

// IsUntouched reports whether no file of the job's in dir was written after a time.
// It says no if it cannot tell before ctx ends.
func IsUntouched(ctx context.Context, dir string, since time.Time) bool {
	skip := skipper(dir)
	untouched := true
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		isReadable := err == nil
		if isReadable && path != dir && skip(path) {
			if entry.IsDir() {
				return fs.SkipDir
			}
			return nil
		}
		isFolder := isReadable && entry.IsDir()
		if ctx.Err() != nil || (!isFolder && mayBeWritten(path, since)) {
			untouched = false
			return fs.SkipAll
		}
		return nil
	})
	return untouched
}

// mayBeWritten reports whether a path is a file that was written after a time, or cannot be looked at.
func mayBeWritten(path string, since time.Time) bool {
	info, err := os.Lstat(path)
	if err != nil {
		return true
	}
	return info.Mode().IsRegular() && info.ModTime().After(since)
}
