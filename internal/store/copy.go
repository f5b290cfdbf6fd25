package store

import (
	"context"
	"io"
	"os"
)

// Copy copies a value between stores, by way of a temporary file so that its
// size is known and memory stays small.
func Copy(ctx context.Context, dst Store, dstKey string, src Store, srcKey string) error {
	r, err := src.Get(ctx, srcKey, 0)
	if err != nil {
		return err
	}
	defer r.Close()
	f, isFile := r.(*os.File)
	if !isFile {
		if f, err = os.CreateTemp("", "sortie-copy-"); err != nil {
			return err
		}
		defer os.Remove(f.Name())
		defer f.Close()
		if _, err := io.Copy(f, r); err != nil {
			return err
		}
	}
	info, err := f.Stat()
	if err != nil {
		return err
	}
	return dst.Put(ctx, dstKey, io.NewSectionReader(f, 0, info.Size()))
}
