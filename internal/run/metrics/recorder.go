package metrics

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/journal"
)

// A Recorder writes one node's journal of metrics, with its index and its pictures. It is not for concurrent use.
type Recorder struct {
	store store.Store
	key   string

	batches, blocks, pictures, pictureList appendOnly
	// digest stands for all of the journal. It is nil once there are too many metrics for an index.
	digest *digest
	// indexed is how much of the journal the stored index covers, and indexSize is its own length.
	indexed, indexSize int64
}

// NewRecorder starts the journal key. It keeps what the store has yet to take in spoolDir.
func NewRecorder(s store.Store, key, spoolDir string) *Recorder {
	start := func(key string) appendOnly {
		return appendOnly{open: func() (*journal.Writer, error) { return journal.NewWriter(s, key, spoolDir) }}
	}
	return &Recorder{
		store:       s,
		key:         key,
		batches:     start(key),
		blocks:      start(beside(key, blocksEnding)),
		pictures:    start(beside(key, picturesEnding)),
		pictureList: start(beside(key, picturesEnding) + listEnding),
		digest:      &digest{},
	}
}

// Add records a batch.
func (r *Recorder) Add(b *Batch) error {
	if b.picture != nil {
		return r.addPicture(b)
	}
	if err := r.batches.writeLine(b); err != nil {
		return err
	}
	if r.digest == nil {
		return nil
	}
	if t := r.digest.add(b); t != nil {
		r.sealBlocks(t)
	}
	if len(r.digest.Tracks) > mostTracks {
		r.digest = nil
	}
	return nil
}

// sealBlocks stores a track's whole blocks. Points that cannot be stored now stay recent, so nothing is lost.
func (r *Recorder) sealBlocks(t *track) {
	for len(t.Recent.Values) >= blockSize {
		data, err := pack(t.Recent.slice(0, blockSize))
		if err != nil {
			return
		}
		block, err := r.blocks.write(data)
		if err != nil {
			return
		}
		t.seal(block)
	}
}

// UpdateIndex stores the index anew if the journal has grown by enough to repay that.
func (r *Recorder) UpdateIndex(ctx context.Context) error {
	return r.storeIndex(ctx, max(4*leastIndexed, 2*r.indexSize))
}

// storeIndex stores the index, unless it would cover fewer than leastGain more bytes.
func (r *Recorder) storeIndex(ctx context.Context, leastGain int64) error {
	if r.digest == nil || r.batches.size-r.indexed < leastGain {
		return nil
	}
	// An index must never point at what the store does not have yet.
	if err := errors.Join(r.batches.flush(), r.blocks.flush()); err != nil {
		return err
	}
	r.digest.Covers = r.batches.size
	data, err := pack(r.digest)
	if err != nil {
		return err
	}
	if err := r.store.Put(ctx, beside(r.key, indexEnding), store.Bytes(data)); err != nil {
		return err
	}
	r.indexed = r.batches.size
	r.indexSize = int64(len(data))
	return nil
}

// Close stores the rest.
func (r *Recorder) Close(ctx context.Context) error {
	// Without these two, the metrics are only slower to open.
	_ = r.storeIndex(ctx, leastIndexed)
	_ = r.blocks.close()
	return errors.Join(r.batches.close(), r.pictures.close(), r.pictureList.close())
}

// An appendOnly is a journal that is started by its first write, since most runs need only some of a recorder's.
type appendOnly struct {
	open   func() (*journal.Writer, error)
	writer *journal.Writer
	size   int64
}

func (a *appendOnly) write(data []byte) (span, error) {
	if a.writer == nil {
		writer, err := a.open()
		if err != nil {
			return span{}, err
		}
		a.writer = writer
	}
	if _, err := a.writer.Write(data); err != nil {
		return span{}, err
	}
	written := span{Offset: a.size, Size: int64(len(data))}
	a.size += written.Size
	return written, nil
}

func (a *appendOnly) writeLine(value any) error {
	line, err := json.Marshal(value)
	if err != nil {
		return err
	}
	_, err = a.write(append(line, '\n'))
	return err
}

func (a *appendOnly) flush() error {
	if a.writer == nil {
		return nil
	}
	return a.writer.Flush()
}

func (a *appendOnly) close() error {
	if a.writer == nil {
		return nil
	}
	return a.writer.Close()
}
