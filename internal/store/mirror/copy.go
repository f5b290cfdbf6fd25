package mirror

import (
	"context"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/store"
)

const parallelCopies = 8

// Copy copies the content of the listed files to new keys below prefix, and returns the listing that leads there.
func Copy(ctx context.Context, dst store.Store, prefix string, src store.Store, l Listing) (Listing, error) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelCopies)
	copied := Listing{Entries: slices.Clone(l.Entries)}
	// Packed files share a value, which is copied once.
	keys := map[text.Raw]string{}
	for i, e := range l.Entries {
		if !e.IsFile() {
			continue
		}
		if keys[e.Key] == "" {
			key := prefix + "/" + strconv.Itoa(len(keys))
			keys[e.Key] = key
			group.Go(func() error { return store.Copy(ctx, dst, key, src, string(e.Key)) })
		}
		copied.Entries[i].Key = text.Raw(keys[e.Key])
	}
	return copied, group.Wait()
}
