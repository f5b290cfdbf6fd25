package snapshot

import (
	"context"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/sortie/sortie/internal/plan"
)

const parallelPacks = 4

func newEncoder() *zstd.Encoder {
	// The options are valid, so there is no error.
	e, _ := zstd.NewWriter(nil,
		zstd.WithEncoderConcurrency(parallelPacks),
		zstd.WithEncoderLevel(zstd.SpeedFastest),
		// Without this, text that never repeats itself, such as a table of numbers, is not compressed at all.
		zstd.WithAllLitEntropyCompression(true),
	)
	return e
}

// A sendFunc takes a finished pack. It is called from several goroutines.
type sendFunc func(ctx context.Context, name string, pack []byte) error

// A packer gathers the blobs that a store lacks into packs, and sends them in the background.
type packer struct {
	encoder *zstd.Encoder
	send    sendFunc
	// stored has the size of each pack that the store holds already.
	stored map[string]int64
	// progress is told of each pack's uncompressed bytes once it is stored.
	progress func(bytes int64)
	// room is how many more bytes it takes.
	room int64

	// data is the pack that is being filled, and pending the blobs in it.
	data    []byte
	pending []plan.Blob
	// added has the hash of every blob that this packer has taken.
	added map[string]bool

	// A pack's blobs have their places once it is named, so the manifest need not wait for it to arrive.
	naming, sending sync.WaitGroup
	slots           chan struct{}

	mu     sync.Mutex
	placed placed
	sent   int64
	err    error
}

func (p *packer) has(hash string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.placed.Blobs[hash].Pack != "" || p.added[hash]
}

// add takes a blob and returns its hash. The blob has a place after the next flush.
func (p *packer) add(ctx context.Context, blob []byte) string {
	hash := Hash(blob)
	if p.has(hash) {
		p.progress(int64(len(blob)))
		return hash
	}
	p.room -= int64(len(blob))
	if p.room < 0 {
		p.fail(errTooMuch)
	}
	if len(p.data)+len(blob) > packSize {
		p.seal(ctx)
		p.data = make([]byte, 0, packSize)
	}
	p.added[hash] = true
	p.pending = append(p.pending, plan.Blob{Hash: hash, Offset: int64(len(p.data)), Size: int64(len(blob))})
	p.data = append(p.data, blob...)
	return hash
}

// seal ends the pack that is being filled, and starts to compress and send it.
func (p *packer) seal(ctx context.Context) {
	if len(p.pending) == 0 || p.failure() != nil {
		return
	}
	data := p.data
	blobs := p.pending
	progress := p.progress
	p.data = nil
	p.pending = nil

	p.slots <- struct{}{}
	p.naming.Add(1)
	p.sending.Go(func() {
		defer func() { <-p.slots }()
		size := int64(len(data)) // With this, the uncompressed bytes can be freed during the send.
		pack := p.encoder.EncodeAll(data, make([]byte, 0, len(data)))
		name, isNew := p.place(pack, blobs)
		p.naming.Done()
		if isNew {
			p.fail(p.send(ctx, name, pack))
		}
		progress(size)
	})
}

// place names a pack, and notes that it holds blobs. That is checked against the store before it is next believed.
func (p *packer) place(pack []byte, blobs []plan.Blob) (name string, isNew bool) {
	name = Hash(pack)
	size := int64(len(pack))

	p.mu.Lock()
	defer p.mu.Unlock()
	p.placed.PackSizes[name] = size
	for _, blob := range blobs {
		blob.Pack = name
		p.placed.Blobs[blob.Hash] = blob
	}
	isNew = p.stored[name] != size
	if isNew {
		p.sent += size
	}
	return name, isNew
}

// fail keeps the first error.
func (p *packer) fail(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.err == nil {
		p.err = err
	}
}

// failure returns the error of a send, so that reading can stop early.
func (p *packer) failure() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.err
}

// flush starts to send what is left, and returns the places of the given blobs.
func (p *packer) flush(ctx context.Context, hashes ...string) ([]plan.Blob, error) {
	p.seal(ctx)
	p.naming.Wait()
	return p.places(hashes), p.failure()
}

// places says where blobs lie. It may be called only after a flush, when no pack is being named.
func (p *packer) places(hashes []string) []plan.Blob {
	var blobs []plan.Blob
	for _, hash := range hashes {
		blobs = append(blobs, p.placed.Blobs[hash])
	}
	return blobs
}
