package store

import (
	"context"
	"io"
	"iter"
)

// A Gatherer can read many values in one round trip.
type Gatherer interface {
	// Gather yields exactly once for each key, in order: its value, which can be
	// read until the next is yielded, or why there is none.
	Gather(ctx context.Context, keys []string) iter.Seq2[io.Reader, error]
}

// A LargeGetter has a way to read a value that is quicker than Get's, but takes longer to begin.
type LargeGetter interface {
	GetLarge(ctx context.Context, key string, off int64) (io.ReadCloser, error)
}
