package snapshot

import (
	"context"
	"sync"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store"
)

const parallelPacks = 4

var encoder = sync.OnceValue(func() *zstd.Encoder {
	e, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(parallelPacks), zstd.WithEncoderLevel(zstd.SpeedFastest)) // the options are valid
	return e
})

// A packer gathers the blobs that a store lacks into packs, and sends them in the background.
type packer struct {
	store  store.Store
	stored map[string]int64
	// progress is told of each pack's uncompressed bytes once it is stored.
	progress func(bytes int64)

	data    []byte
	pending []plan.Blob
	added   map[string]bool
	sends   *errgroup.Group

	mu     sync.Mutex
	placed placed
	sent   int64
	err    error
}

func (p *packer) has(hash string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.added[hash] || p.placed.Blobs[hash].Pack != ""
}

// add takes a blob and returns its hash. The blob has a place after the next flush.
func (p *packer) add(ctx context.Context, blob []byte) string {
	hash := Hash(blob)
	if p.has(hash) {
		p.progress(int64(len(blob)))
		return hash
	}
	if len(p.data)+len(blob) > packSize {
		p.seal(ctx)
	}
	p.added[hash] = true
	p.pending = append(p.pending, plan.Blob{Hash: hash, Offset: int64(len(p.data)), Size: int64(len(blob))})
	p.data = append(p.data, blob...)
	return hash
}

func (p *packer) seal(ctx context.Context) {
	data, blobs := p.data, p.pending
	if len(blobs) == 0 {
		return
	}
	p.data, p.pending = nil, nil
	p.sends.Go(func() error {
		pack := encoder().EncodeAll(data, nil)
		name, size := Hash(pack), int64(len(pack))
		var err error
		if p.stored[name] != size {
			err = p.store.Put(ctx, packKey(name), store.Bytes(pack))
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		if err != nil {
			p.err = err
			return err
		}
		if p.stored[name] != size {
			p.sent += size
		}
		p.placed.PackSizes[name] = size
		for _, blob := range blobs {
			blob.Pack = name
			p.placed.Blobs[blob.Hash] = blob
		}
		p.progress(int64(len(data)))
		return nil
	})
}

// failure returns the error of a send, so that reading can stop early.
func (p *packer) failure() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.err
}

// flush sends what is left and returns the places of the given blobs.
func (p *packer) flush(ctx context.Context, hashes ...string) ([]plan.Blob, error) {
	p.seal(ctx)
	if err := p.sends.Wait(); err != nil {
		return nil, err
	}
	return p.places(hashes), nil
}

func (p *packer) places(hashes []string) []plan.Blob {
	var blobs []plan.Blob
	for _, hash := range hashes {
		blobs = append(blobs, p.placed.Blobs[hash])
	}
	return blobs
}
