// Package archive turns a folder into a compressed tar stream, and back.
package archive

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/klauspost/compress/gzip"

	"github.com/sortie/sortie/internal/store"
)

// Put stores a folder, with its links, modes and times, as a .tar.gz. scratch takes a temporary file.
func Put(ctx context.Context, s store.Store, key, dir, scratch string) error {
	f, err := os.CreateTemp(scratch, "sortie-archive-")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	defer f.Close()
	if err := compress(f, dir); err != nil {
		return err
	}
	size, err := f.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	return s.Put(ctx, key, io.NewSectionReader(f, 0, size))
}

func compress(w io.Writer, dir string) error {
	zipped, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // The level is valid.
	files := tar.NewWriter(zipped)
	if err := files.AddFS(os.DirFS(dir)); err != nil {
		return err
	}
	if err := files.Close(); err != nil {
		return err
	}
	return zipped.Close()
}

// Get writes what Put stored into an empty folder, and nowhere else whatever it says.
func Get(ctx context.Context, s store.Store, key, dir string) error {
	r, err := s.Get(ctx, key, 0)
	if err != nil {
		return err
	}
	defer r.Close()
	unzipped, err := gzip.NewReader(r)
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := extractAll(root, tar.NewReader(unzipped)); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, unzipped) // The checksum is at the very end.
	return err
}

func extractAll(root *os.Root, files *tar.Reader) error {
	for {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := extract(root, header, files); err != nil {
			return err
		}
	}
}

func extract(root *os.Root, header *tar.Header, content io.Reader) error {
	switch header.Typeflag {
	case tar.TypeDir:
		return root.MkdirAll(header.Name, 0o755)
	case tar.TypeSymlink:
		return root.Symlink(header.Linkname, header.Name)
	}
	f, err := root.OpenFile(header.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fs.FileMode(header.Mode).Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(f, content)
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	// Python takes a compiled file for stale if its source's time has changed.
	return root.Chtimes(header.Name, header.ModTime, header.ModTime)
}
