package mirror

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/lib/safefile"
)

const parallelPulls = 64

// Pull writes the listed entries into dir, and nowhere else whatever they say. A file that
// fails does not stop the others. The error is fs.ErrNotExist only if every such file has gone
// from the source. Bytes are counted into progress.
func Pull(source Source, l Listing, dir *os.Root, progress io.Writer) error {
	p := &pull{source: source, dir: dir, progress: progress}
	// Folders come first, so that a private one is never open to others.
	p.makeFolders(l)
	p.writeFiles(l)
	// Links come after all content, so that none can redirect a write.
	p.makeLinks(l)
	return p.failed.err()
}

// A pull is one call of Pull.
type pull struct {
	source   Source
	dir      *os.Root
	progress io.Writer
	failed   failures
}

func (p *pull) makeFolders(l Listing) {
	for _, e := range l.Entries {
		if e.IsDir {
			err := p.dir.MkdirAll(filepath.FromSlash(e.Name()), e.Mode.Perm()|0o700)
			p.failed.add(e.Name(), err)
		}
	}
}

func (p *pull) writeFiles(l Listing) {
	var group errgroup.Group
	group.SetLimit(parallelPulls)
	for _, batch := range p.source.batches(l) {
		group.Go(func() error {
			p.writeBatch(batch)
			return nil
		})
	}
	_ = group.Wait() // The tasks keep their errors in p.failed.
}

func (p *pull) writeBatch(batch []Entry) {
	at := &safefile.Cursor{Root: p.dir}
	defer at.Close()
	p.source.read(batch, func(e Entry, content io.Reader, err error) {
		if err == nil {
			err = writeFile(at, e, io.TeeReader(content, p.progress))
		}
		p.failed.add(e.Name(), err)
	})
}

func (p *pull) makeLinks(l Listing) {
	at := &safefile.Cursor{Root: p.dir}
	defer at.Close()
	for _, e := range l.Entries {
		if e.Link == "" || e.IsDir {
			continue
		}
		err := replace(at, e, func(folder *os.Root, temp string) error {
			return folder.Symlink(filepath.FromSlash(string(e.Link)), temp)
		})
		p.failed.add(e.Name(), err)
	}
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
		// The wrapper hides the file's ReadFrom, which would allocate a buffer of its own.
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
