package journal

import (
	"context"
	"errors"
	"io"
	"io/fs"

	"github.com/sortie/sortie/internal/store"
)

// Read returns up to limit bytes of a journal from off. One that has not been
// started is empty.
func Read(ctx context.Context, s store.Store, key string, off, limit int64) ([]byte, error) {
	r, err := s.Get(ctx, key, off)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(io.LimitReader(r, limit))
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
			if lines++; lines == n {
				return start + int64(i) + 1, lines, nil
			}
		}
	}
	return 0, lines + 1, nil
}
