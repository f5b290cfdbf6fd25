package metrics

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/sortie/sortie/internal/store"
)

// A journal has all metrics mixed, and may be gigabytes long. So the node that writes a long one also keeps an index,
// from which every metric can be drawn, and blocks, from which one metric can be read without the others.
// The journal stays the record: both are made from it, and a reader can do without them.
const (
	// blockSize is the number of points in a block.
	blockSize = 4096
	// mostStretches is how many sum up a track. When there are more, neighbours are joined, which leaves half.
	mostStretches = 512
	// leastIndexed is the length of the shortest journal that has an index.
	leastIndexed = 1 << 20
	// mostTracks bounds the memory that an index takes on a node, which is the job's.
	mostTracks = 1000
)

// The folders beside an attempt's folder of journals have its name with these endings.
// Another layout of an index or a block needs another ending.
const (
	indexEnding    = "-index"
	blocksEnding   = "-blocks"
	picturesEnding = "-pictures"
)

// beside returns the key that goes with a journal, in the folder with this ending.
func beside(journalKey, ending string) string {
	return path.Dir(journalKey) + ending + "/" + path.Base(journalKey)
}

// seal notes that the first of the track's recent points have been stored as a block.
func (t *track) seal(block span) {
	t.Width = max(t.Width, 2*blockSize/mostStretches)
	t.Stretches = appendPoints(t.Stretches, t.Recent.slice(0, blockSize), t.sealed(), t.Width)
	t.Blocks = append(t.Blocks, block)
	var rest points
	rest.append(t.Recent.slice(blockSize, len(t.Recent.Values)))
	t.Recent = rest

	if len(t.Stretches) > mostStretches {
		t.Width *= 2
		var wider []stretch
		for _, s := range t.Stretches {
			wider = appendStretch(wider, s, t.Width)
		}
		t.Stretches = wider
	}
}

// isSound reports whether a track's stretches cover just the points of its blocks.
func (t *track) isSound() bool {
	next := 0
	for _, s := range t.Stretches {
		if s.First.Index != next || s.count() < 1 {
			return false
		}
		next += s.count()
	}
	return next == t.sealed()
}

// readIndex returns the index of a journal, or nil if it has none that can be used.
func readIndex(ctx context.Context, s store.Store, journalKey string) (*digest, error) {
	data, err := store.Read(ctx, s, beside(journalKey, indexEnding))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var d digest
	isWhole := unpack(data, &d) == nil
	if !isWhole || slices.ContainsFunc(d.Tracks, func(t *track) bool { return !t.isSound() }) {
		return nil, nil
	}
	for _, t := range d.Tracks {
		t.blocksKey = beside(journalKey, blocksEnding)
	}
	return &d, nil
}

var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest))
		return e // Only a bad option could fail.
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(1<<30))
		return d
	})
)

// GobEncode implements gob.GobEncoder. Each step and time is written as its distance from the one before, which halves a block.
func (p points) GobEncode() ([]byte, error) {
	data := binary.AppendVarint(nil, int64(len(p.Values)))
	for _, column := range [][]int64{p.Steps, p.Times} {
		var before int64
		for _, number := range column {
			data = binary.AppendVarint(data, number-before)
			before = number
		}
	}
	return binary.Append(data, binary.LittleEndian, p.Values)
}

// GobDecode implements gob.GobDecoder.
func (p *points) GobDecode(data []byte) error {
	r := bytes.NewReader(data)
	count, err := binary.ReadVarint(r)
	if err != nil || count < 0 || count > int64(len(data)) {
		return io.ErrUnexpectedEOF
	}
	*p = points{Steps: make([]int64, count), Times: make([]int64, count), Values: make([]float64, count)}
	for _, column := range [][]int64{p.Steps, p.Times} {
		var number int64
		for i := range column {
			distance, err := binary.ReadVarint(r)
			if err != nil {
				return err
			}
			number += distance
			column[i] = number
		}
	}
	return binary.Read(r, binary.LittleEndian, p.Values)
}

// pack encodes an index or a block. JSON would take several times as long to read. The compression adds a checksum.
func pack(value any) ([]byte, error) {
	var plain bytes.Buffer
	if err := gob.NewEncoder(&plain).Encode(value); err != nil {
		return nil, err
	}
	return compressor().EncodeAll(plain.Bytes(), nil), nil
}

func unpack(data []byte, into any) error {
	plain, err := decompressor().DecodeAll(data, nil)
	if err != nil {
		return err
	}
	return gob.NewDecoder(bytes.NewReader(plain)).Decode(into)
}

func unpackBlock(data []byte) (points, error) {
	var p points
	if err := unpack(data, &p); err != nil {
		return points{}, err
	}
	if len(p.Values) != blockSize {
		return points{}, fmt.Errorf("it has %d values: %w", len(p.Values), io.ErrUnexpectedEOF)
	}
	return p, nil
}
