package mirror

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/atomicfile"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/text"
)

// Over a far link, small files cost round trips, and these overlap.
const parallelPulls = 64

// A Source opens the content of a listed file.
type Source func(Entry) (io.ReadCloser, error)

// From is the source that reads a prefix.
func From(ctx context.Context, s store.Store, prefix string) Source {
	return func(e Entry) (io.ReadCloser, error) { return s.Get(ctx, prefix+"/"+string(e.Path), 0) }
}

// Pull writes the listed entries into dir, and nowhere else whatever
// they say. Files that are already there with the same size and time are kept.
// A file that fails does not stop the others. Bytes are counted into progress.
func Pull(source Source, l Listing, dir *os.Root, progress io.Writer) error {
	var mu sync.Mutex
	var failed []string
	var cause error
	try := func(e Entry, write func(name string) error) {
		name := filepath.FromSlash(string(e.Path))
		err := dir.MkdirAll(filepath.Dir(name), 0o777)
		if err == nil {
			err = write(name)
		}
		if err != nil {
			mu.Lock()
			defer mu.Unlock()
			failed, cause = append(failed, string(e.Path)), err
		}
	}
	var group errgroup.Group
	group.SetLimit(parallelPulls)
	for _, e := range l.Entries {
		if e.IsFile() {
			group.Go(func() error {
				try(e, func(name string) error { return pullFile(source, e, dir, name, progress) })
				return nil
			})
		}
	}
	_ = group.Wait()
	// Links come after all content, so that none can redirect a write.
	for _, e := range l.Entries {
		switch {
		case e.IsDir:
			try(e, func(name string) error { return dir.MkdirAll(name, 0o777) })
		case e.Link != "":
			try(e, func(name string) error {
				return replace(dir, name, func(temp string) error { return dir.Symlink(filepath.FromSlash(string(e.Link)), temp) })
			})
		}
	}
	if failed != nil {
		return fmt.Errorf("could not copy %s: %w", text.Some(failed, 5), cause)
	}
	return nil
}

func pullFile(source Source, e Entry, dir *os.Root, name string, progress io.Writer) error {
	if info, err := dir.Lstat(name); err == nil && info.Size() == e.Size && info.ModTime().Equal(e.Modified) {
		return nil
	}
	r, err := source(e)
	if err != nil {
		return err
	}
	defer r.Close()
	perm := fs.FileMode(0o666)
	if e.Executable {
		perm = 0o777
	}
	return replace(dir, name, func(temp string) error {
		f, err := dir.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
		if err != nil {
			return err
		}
		_, err = io.Copy(io.MultiWriter(f, progress), r)
		if err := errors.Join(err, f.Close()); err != nil {
			return err
		}
		return dir.Chtimes(temp, e.Modified, e.Modified)
	})
}

// replace makes a file under a temporary name, then moves it over name.
func replace(dir *os.Root, name string, create func(temp string) error) error {
	temp := atomicfile.TempName(name)
	err := create(temp)
	if err == nil {
		err = dir.Rename(temp, name)
	}
	if err != nil {
		_ = dir.Remove(temp)
	}
	return err
}

// MakeWay removes from dir whatever is a folder where the listing has none, and the reverse.
func MakeWay(l Listing, dir *os.Root) (err error) {
	remove := func(name text.Raw, wantDir bool) {
		if info, statErr := dir.Lstat(string(name)); statErr == nil && info.IsDir() != wantDir {
			err = errors.Join(err, dir.RemoveAll(string(name)))
		}
	}
	for _, e := range l.Entries {
		for _, parent := range slices.Backward(slices.Collect(parents(e.Path))) {
			remove(parent, true)
		}
		remove(e.Path, e.IsDir)
	}
	return err
}

// Copy copies the listed files of one prefix, and then the listing, to another.
func Copy(ctx context.Context, dst store.Store, dstPrefix string, src store.Store, srcPrefix string, l Listing) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(parallelPushes)
	for _, e := range l.Entries {
		if name := "/" + string(e.Path); e.IsFile() {
			group.Go(func() error { return store.Copy(groupCtx, dst, dstPrefix+name, src, srcPrefix+name) })
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return WriteListing(ctx, dst, dstPrefix, l)
}
