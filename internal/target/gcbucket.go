package target

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/cache"
	"github.com/sortie/sortie/internal/store/input"
)

// freeCache also frees the parts of uploads that were cut off.
func (b bucketStorage) freeCache(ctx context.Context, g *gc) error {
	var trees []string
	for _, p := range g.inventory.plans() {
		trees = append(trees, p.Trees()...)
	}
	neededBlobs, err := blobsOf(ctx, b.store, trees)
	if err != nil {
		return err
	}
	isSending, err := g.isSending(ctx, b.store)
	if err != nil {
		return err
	}

	var errs []error
	for _, folder := range []bucketFolder{
		{name: cache.Environments, minAge: g.olderThan},
		{name: input.BlobDir, minAge: g.olderThan, needed: neededBlobs, isBusy: isSending},
		{name: input.ManifestDir, minAge: g.olderThan, needed: neededBlobs, isBusy: isSending},
		{name: store.PartDir, minAge: max(g.olderThan, abandonedAfter)},
	} {
		errs = append(errs, b.freeFolder(ctx, g, folder))
	}
	return errors.Join(errs...)
}

// A bucketFolder is a folder of a bucket's cache, with what must stay in it.
type bucketFolder struct {
	name   string
	minAge time.Duration
	needed map[string]bool
	// isBusy makes all of it count as too new.
	isBusy bool
}

// A bucketItem lies directly in a bucketFolder. It is a value, or a folder of them.
type bucketItem struct {
	size int64
	// modified is the time of its newest value.
	modified time.Time
	// hasUser is set if a run that still exists has put its name in the item.
	hasUser bool
}

func (b bucketStorage) freeFolder(ctx context.Context, g *gc, folder bucketFolder) error {
	items, err := b.listItems(ctx, folder.name, g.inventory)
	if err != nil {
		return err
	}
	var errs []error
	for name, item := range items {
		isOurs := hashName().MatchString(name) || randomName().MatchString(name)
		if !isOurs || item.hasUser || folder.needed[name] {
			continue
		}
		if folder.isBusy || g.age(item.modified) < folder.minAge {
			g.freed.TooNew += item.size
			continue
		}
		errs = append(errs, g.delete(ctx, garbage{key: folder.name + "/" + name, size: item.size}))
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
