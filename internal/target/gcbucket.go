package target

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/cache"
)

// freeCache also frees the parts of uploads that were cut off.
func (b bucketStorage) freeCache(ctx context.Context, g *gc) error {
	// Each step decides for itself what is needed, so it goes ahead even if the other has failed.
	return errors.Join(
		b.freeFolder(ctx, g, cache.Environments, g.olderThan),
		b.freeFolder(ctx, g, store.PartDir, max(g.olderThan, abandonedAfter)),
	)
}

// A bucketItem lies directly in a folder of a bucket's cache. It is a value, or a folder of them.
type bucketItem struct {
	size int64
	// modified is the time of its newest value.
	modified time.Time
	// hasUser is set if a run that still exists has put its name in the item.
	hasUser bool
}

func (b bucketStorage) freeFolder(ctx context.Context, g *gc, folder string, minAge time.Duration) error {
	items, err := b.listItems(ctx, folder, g.inventory)
	if err != nil {
		return err
	}
	var errs []error
	for name, item := range items {
		isOurs := hashName().MatchString(name) || randomName().MatchString(name)
		if !isOurs || item.hasUser {
			continue
		}
		if g.age(item.modified) < minAge {
			g.freed.TooNew += item.size
			continue
		}
		errs = append(errs, g.delete(ctx, garbage{key: folder + "/" + name, size: item.size}))
	}
	return errors.Join(errs...)
}

func (b bucketStorage) listItems(ctx context.Context, folder string, runs inventory) (map[string]bucketItem, error) {
	items := map[string]bucketItem{}
	for value, err := range b.store.Walk(ctx, folder, "") {
		if err != nil {
			return nil, err
		}
		name, inside, _ := strings.Cut(value.Name, "/")
		item := items[name]
		item.size += value.Size
		if value.Modified.After(item.modified) {
			item.modified = value.Modified
		}
		if id, isUser := strings.CutPrefix(inside, "users/"); isUser {
			_, exists := runs[id]
			item.hasUser = item.hasUser || exists
		}
		items[name] = item
	}
	return items, nil
}
