// Package metrics reads the numbers that jobs log, in the formats that they already write.
//
// On a node, a Harvester turns what is new in those files into batches, and a Recorder writes them to a journal.
// A Reader turns the journals into whole series. A Browser gives plots of them, and reads only what those need.
package metrics

import (
	"errors"
	"math"
	"path/filepath"
)

// A Batch is a line of a metrics journal: some of one metric's values, or a note on what was skipped.
type Batch struct {
	// Folder and File are where it was logged, which tells apart two metrics of one name.
	Folder string `json:"folder,omitempty"`
	File   string `json:"file,omitempty"`
	Name   string `json:"name,omitempty"`
	// Steps is empty if the values came with none.
	Steps  []int64   `json:"steps,omitempty"`
	Values []float64 `json:"values,omitempty"`
	// Times says when the first value was logged, in milliseconds since 1970, and how long after the one before each other was.
	Times []int64 `json:"times,omitempty"`
	// NotFinite counts the values that were NaN or infinite. Diverged is set if the last one was, or was missing.
	NotFinite int    `json:"not_finite,omitempty"`
	Diverged  bool   `json:"diverged,omitempty"`
	Skipped   string `json:"skipped,omitempty"`

	// latest is when the last value was logged.
	latest int64
	// picture is set in a batch that has one in place of values.
	picture *foundPicture
}

// A Sink takes batches.
type Sink interface {
	Add(b *Batch) error
}

// addBatches tries every batch, even after a failure, since what they were read from is not read again.
func addBatches(to Sink, batches []*Batch) error {
	var errs []error
	for _, b := range batches {
		errs = append(errs, to.Add(b))
	}
	return errors.Join(errs...)
}

// Append adds a finite value, which was logged at a time in milliseconds since 1970.
func (b *Batch) Append(step, when int64, value float64) {
	b.Values = append(b.Values, value)
	b.Times = append(b.Times, when-b.latest)
	b.latest = when
	if step != noStep {
		b.Steps = append(b.Steps, step)
	}
}

// noStep stands for the step of a value that was logged without one.
const noStep = math.MinInt64

// maxBatchValues bounds the length of a journal's line.
const maxBatchValues = 10_000

// accepts reports whether a value can join b. Either all of a batch's values have a step, or none has.
func (b *Batch) accepts(step int64) bool {
	if len(b.Values) == 0 {
		return true
	}
	hasStep := step != noStep
	return len(b.Values) < maxBatchValues && hasStep == (b.Steps != nil)
}

// A collector gathers what is read from one file into batches.
type collector struct {
	folder, file string
	batches      []*Batch
	// now is when the values that are being read were logged, in milliseconds since 1970.
	now int64
	// open holds the batch that each metric's next value goes to.
	open map[string]*Batch
	// gaps has an entry for each metric that has had a value in this file.
	gaps map[string]*gaps
}

// gaps counts the rows in which a metric had no value.
type gaps struct {
	// since is the number since its last value, and longest the most between two values.
	since, longest int
	// isDense is set once it has had values in two rows running.
	isDense bool
}

// take returns the batches so far, and starts new ones.
func (c *collector) take() []*Batch {
	batches := c.batches
	c.batches = nil
	c.open = nil
	return batches
}

// setTime takes the time that a record gives, in seconds since 1970, unless that cannot be one.
func (c *collector) setTime(seconds float64) {
	if seconds > 0 && seconds < 1e12 {
		c.now = int64(math.Round(seconds * 1000))
	}
}

func (c *collector) batchFor(name string, step int64) *Batch {
	if b := c.open[name]; b != nil && b.accepts(step) {
		return b
	}
	b := &Batch{Folder: c.folder, File: filepath.Base(c.file), Name: name}
	if c.open == nil {
		c.open = map[string]*Batch{}
	}
	c.open[name] = b
	c.batches = append(c.batches, b)
	return b
}

func (c *collector) add(name string, step int64, value float64) {
	if g := c.gaps[name]; g != nil {
		g.isDense = g.isDense || g.since == 0
		g.longest = max(g.longest, g.since)
		g.since = 0
	} else {
		c.gaps[name] = &gaps{}
	}
	b := c.batchFor(name, step)
	b.Diverged = math.IsNaN(value) || math.IsInf(value, 0)
	if b.Diverged {
		b.NotFinite++
		return
	}
	b.Append(step, c.now, value)
}

// addPicture keeps data, which must not change afterwards.
func (c *collector) addPicture(name string, step int64, data []byte) {
	if len(data) > 0 {
		picture := &foundPicture{step: step, time: c.now, data: data}
		c.batches = append(c.batches, &Batch{Folder: c.folder, File: c.file, Name: name, picture: picture})
	}
}

// addMissing notes a row that names a metric and has no number for it. That is how many writers spell NaN, so the
// metric has diverged, unless it is one that is only measured every few rows and its next value is not yet due.
func (c *collector) addMissing(name string, step int64) {
	if g := c.gaps[name]; g != nil {
		g.since++
		if !g.isDense && g.since <= g.longest {
			return
		}
	}
	c.batchFor(name, step).Diverged = true
}

// skip notes a part of the file that could not be read.
func (c *collector) skip(what string) {
	c.batches = append(c.batches, &Batch{Skipped: c.file + ": " + what})
}
