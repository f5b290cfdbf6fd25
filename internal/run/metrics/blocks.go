package metrics

import (
	"context"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/journal"
)

const (
	parallelBlocks = 32
	// mostCached blocks take 50 MB.
	mostCached = 512
)

// A blockCache reads blocks, and keeps the latest, since a live plot asks for the same ones again and again.
// It is safe for concurrent use.
type blockCache struct {
	store store.Store

	mu     sync.Mutex
	blocks map[blockID]*cachedBlock
}

type blockID struct {
	key string
	span
}

// A cachedBlock is locked while it is read, so that it travels once however many want it.
type cachedBlock struct {
	mu     sync.Mutex
	points points
}

// read returns the points of a track's blocks from one index up to another.
func (c *blockCache) read(ctx context.Context, t *track, from, to int) (points, error) {
	first := from / blockSize
	blocks := make([]points, (to+blockSize-1)/blockSize-first)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelBlocks)
	for i := range blocks {
		group.Go(func() (err error) {
			blocks[i], err = c.block(ctx, blockID{key: t.blocksKey, span: t.Blocks[first+i]})
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return points{}, err
	}

	var all points
	for i, block := range blocks {
		start := (first + i) * blockSize
		all.append(block.slice(max(from-start, 0), min(to-start, blockSize)))
	}
	return all, nil
}

func (c *blockCache) block(ctx context.Context, id blockID) (points, error) {
	cached := c.entry(id)
	cached.mu.Lock()
	defer cached.mu.Unlock()
	if cached.points.Values != nil {
		return cached.points, nil
	}
	data, err := journal.Read(ctx, c.store, id.key, id.Offset, id.Size)
	if err != nil {
		return points{}, err
	}
	cached.points, err = unpackBlock(data)
	if err != nil {
		return points{}, fmt.Errorf("the block at %d of %s is damaged; `sortie metrics` does without it: %w", id.Offset, id.key, err)
	}
	return cached.points, nil
}

func (c *blockCache) entry(id blockID) *cachedBlock {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cached := c.blocks[id]; cached != nil {
		return cached
	}
	if c.blocks == nil || len(c.blocks) >= mostCached {
		c.blocks = map[blockID]*cachedBlock{}
	}
	c.blocks[id] = &cachedBlock{}
	return c.blocks[id]
}
