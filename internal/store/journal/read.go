package journal

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"path"

	"github.com/sortie/sortie/internal/store"
)

// Read returns up to limit bytes of a journal from off. One that has not been
// started is empty.
func Read(ctx context.Context, s store.Store, key string, off, limit int64) ([]byte, error) {
	if bucket, ok := s.(store.Bucket); ok {
		return readSegments(ctx, bucket, key, off, limit)
	}
	r, err := getPart(ctx, s, key, off, limit)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer r.Close()
	var data bytes.Buffer
	if file, ok := r.(fs.File); ok {
		// Growing the buffer by steps would double the cost of following a log.
		if info, err := file.Stat(); err == nil {
			left := max(info.Size()-off, 0)
			data.Grow(int(min(left, limit)) + bytes.MinRead)
		}
	}
	_, err = data.ReadFrom(io.LimitReader(r, limit))
	return data.Bytes(), err
}

// A PartGetter is a far store, which would send more than is read unless it is told how much is wanted.
type PartGetter interface {
	// GetPart is Get for up to limit bytes.
	GetPart(ctx context.Context, key string, off, limit int64) (io.ReadCloser, error)
}

func getPart(ctx context.Context, s store.Store, key string, off, limit int64) (io.ReadCloser, error) {
	if far, ok := s.(PartGetter); ok {
		return far.GetPart(ctx, key, off, limit)
	}
	return s.Get(ctx, key, off)
}

// Open reads a journal from off to its present end.
func Open(ctx context.Context, s store.Store, key string, off int64) (io.ReadCloser, error) {
	bucket, ok := s.(store.Bucket)
	if !ok {
		return s.Get(ctx, key, off)
	}
	r, w := io.Pipe()
	go func() { w.CloseWithError(copySegments(ctx, w, bucket, key, off)) }()
	return r, nil
}

// Tail returns up to the last n bytes of a journal, or nothing if it cannot be read.
func Tail(ctx context.Context, s store.Store, key string, n int64) string {
	journals, _ := List(ctx, s, path.Dir(key))
	for _, j := range journals {
		if j.Name == path.Base(key) {
			data, _ := Read(ctx, s, key, max(0, j.Size-n), n)
			return string(data)
		}
	}
	return ""
}

// TailOffset returns where the last n lines begin in a journal of this size,
// and how many lines lie there, which is fewer than n if the journal is short.
func TailOffset(ctx context.Context, s store.Store, key string, size int64, n int) (off int64, lines int, err error) {
	const block = 64 << 10
	if n == 0 || size == 0 {
		return size, 0, nil
	}
	// The final byte belongs to the last line, newline or not.
	for end := size - 1; end > 0; end -= block {
		start := max(0, end-block)
		data, err := Read(ctx, s, key, start, end-start)
		if err != nil {
			return 0, 0, err
		}
		for i := len(data) - 1; i >= 0; i-- {
			if data[i] != '\n' {
				continue
			}
			lines++
			if lines == n {
				return start + int64(i) + 1, lines, nil
			}
		}
	}
	return 0, lines + 1, nil
}
