package mirror

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/rooted"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/atomicfile"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/text"
)

// Over a far link, small files cost round trips: they go in batches where the
// source has those, and the requests overlap.
const (
	parallelPulls = 64
	batchFiles    = 256
	batchBytes    = 4 << 20
)

// A Source opens the content of listed files.
type Source struct {
	Open func(Entry) (io.ReadCloser, error)
	// gather, if set, is used instead. It is a store.Gatherer's.
	gather func([]Entry) iter.Seq2[io.Reader, error]
}

// From is the source that reads a prefix.
func From(ctx context.Context, s store.Store, prefix string) Source {
	key := func(e Entry) string { return prefix + "/" + string(e.Path) }
	source := Source{Open: func(e Entry) (io.ReadCloser, error) { return s.Get(ctx, key(e), 0) }}
	if gatherer, ok := s.(store.Gatherer); ok {
		source.gather = func(entries []Entry) iter.Seq2[io.Reader, error] {
			keys := make([]string, len(entries))
			for i, e := range entries {
				keys[i] = key(e)
			}
			return gatherer.Gather(ctx, keys)
		}
	}
	return source
}

// batches deals a listing's files into requests.
func (s Source) batches(l Listing) (batches [][]Entry) {
	var bytes int64
	for _, e := range l.Entries {
		if !e.IsFile() {
			continue
		}
		if bytes += e.Size; s.gather == nil || batches == nil || len(batches[len(batches)-1]) == batchFiles || bytes > batchBytes {
			batches, bytes = append(batches, nil), e.Size
		}
		batches[len(batches)-1] = append(batches[len(batches)-1], e)
	}
	return batches
}

// read calls use for each entry of a batch, with its content or why there is none.
func (s Source) read(batch []Entry, use func(Entry, io.Reader, error)) {
	if s.gather != nil && len(batch) > 1 {
		for content, err := range s.gather(batch) {
			use(batch[0], content, err)
			batch = batch[1:]
		}
		return
	}
	for _, e := range batch {
		content, err := s.Open(e)
		if use(e, content, err); err == nil {
			_ = content.Close() // it was only read
		}
	}
}

// Pull writes the listed entries into dir, and nowhere else whatever
// they say. Files that are already there with the same size and time are kept.
// A file that fails does not stop the others. Bytes are counted into progress.
func Pull(source Source, l Listing, dir *os.Root, progress io.Writer) error {
	var mu sync.Mutex
	var failed []string
	var cause error
	note := func(e Entry, err error) {
		if err != nil {
			mu.Lock()
			defer mu.Unlock()
			failed, cause = append(failed, string(e.Path)), err
		}
	}
	var group errgroup.Group
	group.SetLimit(parallelPulls)
	for _, batch := range source.batches(l) {
		group.Go(func() error {
			at := &rooted.Cursor{Root: dir}
			defer at.Close()
			source.read(slices.DeleteFunc(batch, func(e Entry) bool { return isThere(at, e) }), func(e Entry, content io.Reader, err error) {
				if err == nil {
					err = writeFile(at, e, io.TeeReader(content, progress))
				}
				note(e, err)
			})
			return nil
		})
	}
	_ = group.Wait()
	// Links come after all content, so that none can redirect a write.
	at := &rooted.Cursor{Root: dir}
	defer at.Close()
	for _, e := range l.Entries {
		switch {
		case e.IsDir:
			note(e, dir.MkdirAll(filepath.FromSlash(e.Name()), 0o777))
		case e.Link != "":
			note(e, replace(at, e, func(folder *os.Root, temp string) error {
				return folder.Symlink(filepath.FromSlash(string(e.Link)), temp)
			}))
		}
	}
	if failed != nil {
		return fmt.Errorf("could not copy %s: %w", text.Some(failed, 5), cause)
	}
	return nil
}

func isThere(at *rooted.Cursor, e Entry) bool {
	folder, name, err := at.To(e.Name())
	if err != nil {
		return false
	}
	info, err := folder.Lstat(name)
	// Windows keeps times to 100 ns.
	return err == nil && info.Size() == e.Size && info.ModTime().Sub(e.Modified).Abs() < 100*time.Nanosecond
}

var copyBuffers = sync.Pool{New: func() any { return new([128 << 10]byte) }}

func writeFile(at *rooted.Cursor, e Entry, content io.Reader) error {
	perm := fs.FileMode(0o666)
	if e.Executable {
		perm = 0o777
	}
	return replace(at, e, func(folder *os.Root, temp string) error {
		f, err := folder.OpenFile(temp, rooted.Write|os.O_EXCL, perm)
		if err != nil {
			return err
		}
		buffer := copyBuffers.Get().(*[128 << 10]byte)
		defer copyBuffers.Put(buffer)
		_, err = io.CopyBuffer(struct{ io.Writer }{f}, content, buffer[:])
		if err := errors.Join(err, f.Close()); err != nil {
			return err
		}
		return folder.Chtimes(temp, e.Modified, e.Modified)
	})
}

// replace makes an entry under a temporary name, then moves it into place.
func replace(at *rooted.Cursor, e Entry, create func(folder *os.Root, temp string) error) error {
	folder, name, err := at.To(e.Name())
	if err != nil {
		return err
	}
	temp := atomicfile.TempName(name)
	if err = create(folder, temp); err == nil {
		err = folder.Rename(temp, name)
	}
	if err != nil {
		_ = folder.Remove(temp)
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
