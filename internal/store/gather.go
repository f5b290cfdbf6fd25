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
