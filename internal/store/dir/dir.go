// Package dir is the store that is a folder, on a local or a shared filesystem.
package dir

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"syscall"

	"github.com/sortie/sortie/internal/lib/fault"
	"github.com/sortie/sortie/internal/lib/safefile"
	"github.com/sortie/sortie/internal/store"
)

// Store keeps each value in a file below the folder that it names.
type Store string

// Path returns the file or folder behind a key.
func (s Store) Path(key string) string { return filepath.Join(string(s), filepath.FromSlash(key)) }

// locate is Path for a key that has yet to be trusted.
func (s Store) locate(ctx context.Context, key string) (string, error) {
	if err := store.CheckKey(key); err != nil {
		return "", err
	}
	return s.Path(key), ctx.Err()
}

// write makes a change to what lies behind a key.
func (s Store) write(ctx context.Context, op, key string, change func(path string) error) (err error) {
	call := s.begin(op, key)
	defer func() { store.EndWrite(call, err) }()
	path, err := s.locate(ctx, key)
	if err != nil {
		return err
	}
	return fault.Write(op, path, syscall.EIO, func() error { return change(path) })
}

// Get implements store.Store.
func (s Store) Get(ctx context.Context, key string, off int64) (_ io.ReadCloser, err error) {
	call := s.begin("Get", key)
	defer func() { store.EndRead(call, err) }()
	path, err := s.locate(ctx, key)
	if err != nil {
		return nil, err
	}
	if err := fault.Read("Get", path); err != nil {
		return nil, err
	}
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		revalidate(filepath.Dir(path))
		f, err = os.Open(path)
	}
	if err != nil {
		return nil, err
	}
	if _, err := f.Seek(off, io.SeekStart); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// Tail returns up to the last n bytes of a value, or nothing if it cannot be read.
func (s Store) Tail(key string, n int64) string {
	call := s.begin("Tail", key)
	f, err := os.Open(s.Path(key))
	defer store.EndRead(call, err)
	if err != nil {
		return ""
	}
	defer f.Close()
	_, _ = f.Seek(-n, io.SeekEnd) // A shorter value is read from its start.
	data, _ := io.ReadAll(io.LimitReader(f, n))
	return string(data)
}

// revalidate opens the nearest folder that exists, which makes an NFS client
// drop the "no such file" answers that it has cached for it.
func revalidate(dir string) {
	f, err := os.Open(dir)
	if err == nil {
		_ = f.Close()
	} else if parent := filepath.Dir(dir); parent != dir {
		revalidate(parent)
	}
}

// Put implements store.Store.
func (s Store) Put(ctx context.Context, key string, body *io.SectionReader) error {
	return s.PutStream(ctx, key, io.NewSectionReader(body, 0, body.Size()), body.Size())
}

// PutStream is Put for a body that can be read only once.
func (s Store) PutStream(ctx context.Context, key string, body io.Reader, size int64) error {
	return s.write(ctx, "Put", key, func(path string) error {
		return safefile.Write(path, &exactReader{ctx: ctx, r: body, left: size}, 0o600)
	})
}

// exactReader fails if its source ends early or its context ends.
type exactReader struct {
	ctx  context.Context
	r    io.Reader
	left int64
}

func (e *exactReader) Read(p []byte) (int, error) {
	if err := e.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := e.r.Read(p)
	e.left -= int64(n)
	if errors.Is(err, io.EOF) && e.left != 0 {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

// Create implements store.Store.
func (s Store) Create(ctx context.Context, key string, data []byte) error {
	return s.write(ctx, "Create", key, func(path string) error { return safefile.Create(path, bytes.NewReader(data), 0o600) })
}

// Append implements store.Appender. It closes the file each time, because that
// is when NFS shows the new bytes to other hosts.
func (s Store) Append(ctx context.Context, key string, off int64, data []byte) error {
	return s.write(ctx, "Append", key, func(path string) error { return writeAt(path, off, data) })
}

func writeAt(path string, off int64, data []byte) error {
	flags := os.O_WRONLY
	if off == 0 {
		flags |= os.O_CREATE
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
	}
	f, err := os.OpenFile(path, flags, 0o600)
	if err != nil {
		return err
	}
	_, err = f.WriteAt(data, off)
	return errors.Join(err, f.Close())
}

// List implements store.Store.
func (s Store) List(ctx context.Context, dir string) iter.Seq2[store.Entry, error] {
	return func(yield func(store.Entry, error) bool) {
		files, err := s.readDir(ctx, dir)
		if err != nil {
			yield(store.Entry{}, err)
			return
		}
		for _, file := range files {
			info, err := file.Info()
			if isAbsent(err) || safefile.IsTemp(file.Name()) {
				continue
			}
			if err != nil {
				yield(store.Entry{}, err)
				return
			}
			if !yield(store.Entry{Name: file.Name(), IsDir: info.IsDir(), Size: info.Size(), Modified: info.ModTime()}, nil) {
				return
			}
		}
	}
}

// readDir returns the files in a folder, or none if the folder is missing.
func (s Store) readDir(ctx context.Context, dir string) (files []fs.DirEntry, err error) {
	call := s.begin("List", dir)
	defer func() { call.End(err) }()
	path, err := s.locate(ctx, dir)
	if err != nil {
		return nil, err
	}
	if err := fault.Read("List", path); err != nil {
		return nil, err
	}
	files, err = os.ReadDir(path)
	return files, ignoreAbsent(err)
}

// Delete implements store.Store.
func (s Store) Delete(ctx context.Context, key string) error {
	return s.write(ctx, "Delete", key, func(path string) error { return ignoreAbsent(RemoveAll(path)) })
}

// RemoveAll is os.RemoveAll for trees in which a job has made folders read-only.
func RemoveAll(path string) error {
	if err := os.RemoveAll(path); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	_ = filepath.WalkDir(path, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(name, 0o700) // What cannot be opened up is reported below.
		}
		return nil
	})
	return os.RemoveAll(path)
}

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

func ignoreAbsent(err error) error {
	if isAbsent(err) {
		return nil
	}
	return err
}
