package workspace

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/store/mirror"
)

const parallelCalls = 16

// inParallel calls do for each entry, and stops at the first error.
// Each worker takes neighbours, since calls in one folder take turns.
func inParallel(ctx context.Context, entries []mirror.Entry, do func(mirror.Entry) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for some := range slices.Chunk(entries, 1+len(entries)/parallelCalls) {
		group.Go(func() error {
			for _, e := range some {
				if err := ctx.Err(); err != nil {
					return err
				}
				if err := do(e); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}
