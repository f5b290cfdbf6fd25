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
	"strconv"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/lib/safefile"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/store"
)

const (
	parallelPulls  = 64
	parallelCopies = 8
)

// Pull writes the listed entries into dir, and nowhere else whatever they say. A file that
// fails does not stop the others. The error is fs.ErrNotExist only if every such file has gone
// from the source. Bytes are counted into progress.
func Pull(source Source, l Listing, dir *os.Root, progress io.Writer) error {
	var failed failures
	// Folders come first, so that a private one is never open to others.
	for _, e := range l.Entries {
		if e.IsDir {
			failed.add(e, dir.MkdirAll(filepath.FromSlash(e.Name()), e.Mode.Perm()|0o700))
		}
	}
	var group errgroup.Group
	group.SetLimit(parallelPulls)
	for _, batch := range source.batches(l) {
		group.Go(func() error {
			at := &safefile.Cursor{Root: dir}
			defer at.Close()
			source.read(batch, func(e Entry, content io.Reader, err error) {
				if err == nil {
					err = writeFile(at, e, io.TeeReader(content, progress))
				}
				failed.add(e, err)
			})
			return nil
		})
	}
	_ = group.Wait() // The tasks keep their errors in failed.

	// Links come after all content, so that none can redirect a write.
	at := &safefile.Cursor{Root: dir}
	defer at.Close()
	for _, e := range l.Entries {
		if e.Link != "" && !e.IsDir {
			failed.add(e, replace(at, e, func(folder *os.Root, temp string) error {
				return folder.Symlink(filepath.FromSlash(string(e.Link)), temp)
			}))
		}
	}
	return failed.err()
}

// A PullError says which entries a Pull could not write.
type PullError struct {
	Names []string
	Cause error
}

func (e *PullError) Error() string {
	return fmt.Sprintf("could not copy %s: %v", text.Some(e.Names, 5), e.Cause)
}

func (e *PullError) Unwrap() error { return e.Cause }

// JoinPullErrors makes one error of those of several Pulls.
func JoinPullErrors(errs ...error) error {
	var all failures
	for _, err := range errs {
		if e, ok := errors.AsType[*PullError](err); ok {
			for _, name := range e.Names {
				all.add(Entry{As: name}, e.Cause)
			}
		}
	}
	return all.err()
}

// failures gathers a PullError.
type failures struct {
	mu sync.Mutex
	PullError
}

func (f *failures) add(e Entry, err error) {
	if err == nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.Names = append(f.Names, e.Name())
	if f.Cause == nil || errors.Is(f.Cause, fs.ErrNotExist) {
		f.Cause = err
	}
}

func (f *failures) err() error {
	if f.Cause == nil {
		return nil
	}
	slices.Sort(f.Names)
	return &f.PullError
}

var copyBuffers = sync.Pool{New: func() any { return new([128 << 10]byte) }}

func writeFile(at *safefile.Cursor, e Entry, content io.Reader) error {
	return replace(at, e, func(folder *os.Root, temp string) error {
		f, err := folder.OpenFile(temp, safefile.FillFlags|os.O_EXCL, e.Mode.Perm()|0o600)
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
func replace(at *safefile.Cursor, e Entry, create func(folder *os.Root, temp string) error) error {
	folder, name, err := at.To(e.Name())
	if err != nil {
		return err
	}
	temp := safefile.TempName(name)
	err = create(folder, temp)
	if err == nil {
		err = folder.Rename(temp, name)
	}
	if err != nil {
		_ = folder.Remove(temp) // It may never have been made.
	}
	return err
}

// Copy copies the content of the listed files to new keys below prefix, and returns the listing that leads there.
func Copy(ctx context.Context, dst store.Store, prefix string, src store.Store, l Listing) (Listing, error) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelCopies)
	copied := Listing{slices.Clone(l.Entries)}
	keys := map[text.Raw]string{}
	for i, e := range l.Entries {
		if !e.IsFile() {
			continue
		}
		if keys[e.Key] == "" {
			key := prefix + "/" + strconv.Itoa(len(keys))
			keys[e.Key] = key
			group.Go(func() error { return store.Copy(ctx, dst, key, src, string(e.Key)) })
		}
		copied.Entries[i].Key = text.Raw(keys[e.Key])
	}
	return copied, group.Wait()
}
