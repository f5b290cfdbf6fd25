// Package metrics reads the numbers that jobs log, in the formats that they already write.
//
// A node's Harvester turns what is new in those files into a journal of batches, and a Reader turns the journals into series.
package metrics

import (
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
	// NotFinite counts the values that were NaN or infinite. Diverged is set if the last one was, or was missing.
	NotFinite int    `json:"not_finite,omitempty"`
	Diverged  bool   `json:"diverged,omitempty"`
	Skipped   string `json:"skipped,omitempty"`
}

const noStep = math.MinInt64

// A sheaf gathers what is read from one file.
type sheaf struct {
	folder, file string
	batches      []*Batch
	open         map[string]*Batch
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

func (s *sheaf) batchFor(name string, step int64) *Batch {
	b := s.open[name]
	if b == nil || len(b.Values) == 10_000 || len(b.Values) > 0 && (step == noStep) != (b.Steps == nil) {
		b = &Batch{Folder: s.folder, File: filepath.Base(s.file), Name: name}
		s.open[name], s.batches = b, append(s.batches, b)
	}
	return b
}

func (s *sheaf) add(name string, step int64, value float64) {
	if g := s.gaps[name]; g != nil {
		*g = gaps{longest: max(g.longest, g.since), isDense: g.isDense || g.since == 0}
	} else {
		s.gaps[name] = &gaps{}
	}
	b := s.batchFor(name, step)
	if b.Diverged = math.IsNaN(value) || math.IsInf(value, 0); b.Diverged {
		b.NotFinite++
		return
	}
	if b.Values = append(b.Values, value); step != noStep {
		b.Steps = append(b.Steps, step)
	}
}

// addMissing notes a row that names a metric and has no number for it. That is how many writers spell NaN, so the
// metric has diverged, unless it is one that is only measured every few rows and its next value is not yet due.
func (s *sheaf) addMissing(name string, step int64) {
	if g := s.gaps[name]; g != nil {
		g.since++
		if !g.isDense && g.since <= g.longest {
			return
		}
	}
	s.batchFor(name, step).Diverged = true
}

func (s *sheaf) skip(what string) {
	s.batches = append(s.batches, &Batch{Skipped: s.file + ": " + what})
}
