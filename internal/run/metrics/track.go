package metrics

import (
	"path"
	"strings"
)

// points are values in the order of their logging. A step may be noStep, and a time 0 if it is not known.
type points struct {
	Steps, Times []int64
	Values       []float64
}

func (p points) slice(from, to int) points {
	return points{Steps: p.Steps[from:to], Times: p.Times[from:to], Values: p.Values[from:to]}
}

func (p *points) append(more points) {
	p.Steps = append(p.Steps, more.Steps...)
	p.Times = append(p.Times, more.Times...)
	p.Values = append(p.Values, more.Values...)
}

// A track is what one node has logged in one attempt, under one name and in one place.
type track struct {
	// File is the first that it was logged in.
	Folder, File, Name string
	NotFinite          int
	Diverged           bool
	// Blocks says where its early points are stored, blockSize in each. Stretches sum up the same points,
	// Width in each. All three are empty unless the track is from an index.
	Blocks    []span
	Stretches []stretch
	Width     int
	// Recent holds the points that are in no block.
	Recent points

	// blocksKey is the journal that has the blocks.
	blocksKey string
}

// A span is a part of a journal.
type span struct{ Offset, Size int64 }

// sealed counts the points that are in blocks.
func (t *track) sealed() int { return len(t.Blocks) * blockSize }

func (t *track) count() int { return t.sealed() + len(t.Recent.Values) }

func (t *track) add(b *Batch) {
	t.NotFinite += b.NotFinite
	t.Diverged = b.Diverged
	var when int64
	for i := range b.Values {
		step := int64(noStep)
		if b.Steps != nil {
			step = b.Steps[i]
		}
		if i < len(b.Times) {
			when += b.Times[i]
		}
		t.Recent.Steps = append(t.Recent.Steps, step)
		t.Recent.Times = append(t.Recent.Times, when)
	}
	t.Recent.Values = append(t.Recent.Values, b.Values...)
}

// A place is where a name is logged: a table, or the files of one origin in a folder.
type place struct {
	folder, table string
	origin        origin
}

func placeOf(folder, file string) place {
	p := place{folder: folder, origin: originOf(file)}
	if isTable(file) {
		p.table = strings.TrimSuffix(file, path.Ext(file))
	}
	return p
}

// A digest is the start of one node's journal, sorted into tracks. Stored, it is that journal's index.
type digest struct {
	// Covers is how many of the journal's bytes it stands for.
	Covers int64
	Tracks []*track
	// Skipped counts how often each note was made.
	Skipped map[string]int

	byKey map[trackKey]*track
}

type trackKey struct {
	place
	name string
}

// add takes a batch, and returns the track that it has gone to, or nil if it is only a note.
func (d *digest) add(b *Batch) *track {
	if b.Skipped != "" {
		if d.Skipped == nil {
			d.Skipped = map[string]int{}
		}
		d.Skipped[b.Skipped]++
		return nil
	}
	if d.byKey == nil {
		d.byKey = map[trackKey]*track{}
		for _, t := range d.Tracks {
			d.byKey[trackKey{placeOf(t.Folder, t.File), t.Name}] = t
		}
	}
	key := trackKey{placeOf(b.Folder, b.File), b.Name}
	t := d.byKey[key]
	if t == nil {
		t = &track{Folder: b.Folder, File: b.File, Name: b.Name}
		d.byKey[key] = t
		d.Tracks = append(d.Tracks, t)
	}
	t.add(b)
	return t
}
