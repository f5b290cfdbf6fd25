package save

import (
	"context"
	"io"
	"os"

	"github.com/sortie/sortie/internal/store/snapshot"
)

// hashOf returns the hash of a file's first size bytes.
func hashOf(ctx context.Context, f *os.File, size int64) (string, error) {
	return snapshot.HashContent(interruptible{ctx: ctx, Reader: io.NewSectionReader(f, 0, size)})
}

func hashFile(ctx context.Context, path string, size int64) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	return hashOf(ctx, f, size)
}

// interruptible is a reader that fails once its context has ended.
type interruptible struct {
	ctx context.Context
	io.Reader
}

func (r interruptible) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.Reader.Read(p)
}
