package objects

import (
	"context"
	"errors"
	"io"
	"os"
	"path"

	"golang.org/x/sync/errgroup"
)

// Parallel is how many objects of a folder are deleted, or downloaded, at once.
const Parallel = 32

// A Folder is the objects below an address, or the one object that it names, as they were when it was listed.
type Folder struct {
	// Stamp changes whenever any of the objects does.
	Stamp []string
	// File is its name, if the address is that of a single object.
	File string

	read Reader
	// files maps each object's path from the folder to its name.
	files map[string]string
}

// A Reader reads an object from an offset.
type Reader func(ctx context.Context, name string, off int64) (io.ReadCloser, error)

// NewFolder returns an empty folder, whose objects will be read with read.
func NewFolder(read Reader) *Folder {
	return &Folder{read: read, files: map[string]string{}}
}

// Add adds an object, as the file at a path from the folder. version must change whenever its content does.
func (f *Folder) Add(file, name, version string) {
	f.files[file] = name
	f.Stamp = append(f.Stamp, name+"#"+version)
}

// Len returns the number of its objects.
func (f *Folder) Len() int { return len(f.files) }

// Download writes the files, read-only, into an empty folder, and nowhere else whatever their names.
func (f *Folder) Download(ctx context.Context, into string) error {
	root, err := os.OpenRoot(into)
	if err != nil {
		return err
	}
	defer root.Close()

	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(Parallel)
	for file := range f.files {
		group.Go(func() error { return f.downloadFile(ctx, root, file) })
	}
	return group.Wait()
}

func (f *Folder) downloadFile(ctx context.Context, root *os.Root, file string) error {
	r, err := f.read(ctx, f.files[file], 0)
	if err != nil {
		return err
	}
	defer r.Close()

	if err := root.MkdirAll(path.Dir(file), 0o755); err != nil {
		return err
	}
	w, err := root.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o444)
	if err != nil {
		return err
	}
	_, err = io.Copy(w, r)
	return errors.Join(err, w.Close()) // It is closed after an error too.
}
