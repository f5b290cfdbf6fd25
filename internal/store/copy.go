package store

import (
	"context"
	"errors"
	"io"
	"os"
)

// A Copier can take a value from some stores without its passing through this machine.
type Copier interface {
	// CopyFrom returns errors.ErrUnsupported for any other store.
	CopyFrom(ctx context.Context, key string, src Store, srcKey string) error
}

// Copy copies a value between stores, if need be by way of a temporary file so
// that its size is known and memory stays small.
func Copy(ctx context.Context, dst Store, dstKey string, src Store, srcKey string) error {
	if copier, ok := dst.(Copier); ok {
		if err := copier.CopyFrom(ctx, dstKey, src, srcKey); !errors.Is(err, errors.ErrUnsupported) {
			return err
		}
	}
	r, err := src.Get(ctx, srcKey, 0)
	if err != nil {
		return err
	}
	defer r.Close()
	if f, isFile := r.(*os.File); isFile {
		return putFile(ctx, dst, dstKey, f)
	}
	temp, err := os.CreateTemp("", "sortie-copy-")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	defer temp.Close()
	if _, err := io.Copy(temp, r); err != nil {
		return err
	}
	return putFile(ctx, dst, dstKey, temp)
}

func putFile(ctx context.Context, s Store, key string, f *os.File) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	return s.Put(ctx, key, io.NewSectionReader(f, 0, info.Size()))
}
