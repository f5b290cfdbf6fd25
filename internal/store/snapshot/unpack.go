package snapshot

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/lib/safefile"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store"
)

// A shared filesystem is slow to answer each call, and quick to answer many at once. Each writer takes
// files that are neighbours, since creating files in one folder takes turns.
const (
	parallelWrites = 16
	filesPerWrite  = 256
)

// Unpack writes entries into dir, and nowhere else whatever they say. It may be repeated.
// Every file gets the time modified, by which later changes show.
func Unpack(ctx context.Context, s store.Store, entries []Entry, dir *os.Root, modified time.Time) error {
	if err := unpackContent(ctx, s, entries, dir, modified); err != nil {
		return err
	}
	// Links come after all content, so that none can redirect a write.
	at := &safefile.Cursor{Root: dir}
	defer at.Close()
	for i := range entries {
		if err := makeWithoutContent(at, &entries[i], modified); err != nil {
			return err
		}
	}
	return nil
}

// unpackContent writes the files that have chunks. It reads each pack once.
func unpackContent(ctx context.Context, s store.Store, entries []Entry, dir *os.Root, modified time.Time) error {
	// pieces[i] says where blobs[i] belongs.
	var blobs []plan.Blob
	var pieces []piece
	for i, e := range entries {
		var offset int64
		for _, chunk := range e.Chunks {
			blobs = append(blobs, chunk)
			pieces = append(pieces, piece{entry: &entries[i], offset: offset, modified: modified})
			offset += chunk.Size
		}
	}

	// The limit is for all packs together.
	writers := make(chan struct{}, parallelWrites)
	return readBlobs(ctx, s, blobs, func(all []found) error {
		var group errgroup.Group
		share := min(filesPerWrite, 1+len(all)/parallelWrites)
		for some := range slices.Chunk(all, share) {
			writers <- struct{}{}
			group.Go(func() error {
				defer func() { <-writers }()
				return writePieces(ctx, dir, pieces, some)
			})
		}
		return group.Wait()
	})
}

// makeWithoutContent makes a link, a folder or an empty file, and passes over any other entry.
func makeWithoutContent(at *safefile.Cursor, e *Entry, modified time.Time) error {
	switch {
	case e.Kind == Link:
		return makeLink(at, e)
	case e.Kind == Folder:
		return at.Root.MkdirAll(string(e.Path), 0o777)
	case len(e.Chunks) == 0:
		return piece{entry: e, modified: modified}.write(at, nil)
	}
	return nil
}

func writePieces(ctx context.Context, dir *os.Root, pieces []piece, some []found) error {
	at := &safefile.Cursor{Root: dir}
	defer at.Close()
	for _, f := range some {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := pieces[f.index].write(at, f.data); err != nil {
			return err
		}
	}
	return nil
}

func makeLink(at *safefile.Cursor, e *Entry) error {
	folder, name, err := at.To(string(e.Path))
	if err != nil {
		return err
	}
	err = folder.Symlink(string(e.Link), name)
	if link, _ := folder.Readlink(name); link == string(e.Link) {
		return nil // An unpacking that was cut off may have made it.
	}
	return err
}

// A piece is a chunk's place in a file.
type piece struct {
	entry    *Entry
	offset   int64
	modified time.Time
}

// write sets the file's time after each piece, since any may be the last to be written.
func (p piece) write(at *safefile.Cursor, data []byte) error {
	folder, name, err := at.To(string(p.entry.Path))
	if err != nil {
		return err
	}
	perm := fs.FileMode(0o666)
	if p.entry.Kind == Executable {
		perm = 0o777
	}
	f, err := folder.OpenFile(name, safefile.FillFlags, perm)
	if err != nil {
		return err
	}
	_, err = f.WriteAt(data, p.offset)
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	return folder.Chtimes(name, p.modified, p.modified)
}
