// Package backoff paces the loops that poll or retry.
package backoff

import (
	"context"
	"math/rand/v2"
	"time"
)

// A Backoff gives pauses that double from Min to Max, give or take some jitter.
type Backoff struct {
	Min, Max time.Duration
	last     time.Duration
}

// jitter is the share by which a pause may be shorter or longer. It keeps
// the nodes of a run, which fail together, from trying again together.
const jitter = 0.2

// Next returns the next pause.
func (b *Backoff) Next() time.Duration {
	b.last = min(max(2*b.last, b.Min), b.Max)
	factor := 1 + jitter*(2*rand.Float64()-1)
	return time.Duration(float64(b.last) * factor)
}

// Reset starts again from Min.
func (b *Backoff) Reset() { b.last = 0 }

// Wait sleeps for the next pause, or until ctx ends.
func (b *Backoff) Wait(ctx context.Context) error { return Sleep(ctx, b.Next()) }

// Sleep pauses for d, or until ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// Until polls done for at most patience, and reports whether it came true.
func Until(ctx context.Context, patience time.Duration, done func() bool) bool {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	pause := Backoff{Min: 5 * time.Millisecond, Max: min(patience/20, time.Second)}
	for !done() {
		if pause.Wait(ctx) != nil {
			return false
		}
	}
	return true
}
