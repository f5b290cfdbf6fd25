package metrics

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/journal"
)

// A Series is one metric, in order of step.
type Series struct {
	Name   string    `json:"name"`
	Steps  []int64   `json:"steps"`
	Values []float64 `json:"values"`
	// Diverged is set if its latest value was NaN, infinite or missing. Values has only the finite ones.
	Diverged bool `json:"diverged,omitempty"`
}

// A Reader follows a run's metrics journals. Its zero value is ready.
type Reader struct {
	offsets  map[string]int64
	attempts [][]Batch
}

// Update reads what is new in the folders of journals, one for each attempt, and reports whether anything was.
func (r *Reader) Update(ctx context.Context, s store.Store, folders []string) (news bool, err error) {
	if r.offsets == nil {
		r.offsets = map[string]int64{}
	}
	for i, folder := range folders {
		if i == len(r.attempts) {
			r.attempts = append(r.attempts, nil)
		}
		journals, err := journal.List(ctx, s, folder)
		if err != nil {
			return news, err
		}
		for _, j := range journals {
			key := folder + "/" + j.Name
			if j.Size <= r.offsets[key] {
				continue
			}
			news = true
			if err := r.read(ctx, s, key, &r.attempts[i]); err != nil {
				return news, err
			}
		}
	}
	return news, nil
}

// read adds the whole lines that are new in a journal. It passes over a line that is damaged.
func (r *Reader) read(ctx context.Context, s store.Store, key string, into *[]Batch) error {
	body, err := journal.Open(ctx, s, key, r.offsets[key])
	if err != nil {
		return err
	}
	defer body.Close()
	lines := bufio.NewReader(body)
	for {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		r.offsets[key] += int64(len(line))
		var b Batch
		if err := json.Unmarshal(line, &b); err != nil {
			continue
		}
		if b.Steps == nil || len(b.Steps) == len(b.Values) {
			*into = append(*into, b)
		}
	}
}

// Series returns each metric by name, and what was skipped. Where a step was logged twice
// the later value stands, and an attempt that goes back to a checkpoint undoes what came after that.
func (r *Reader) Series() (all []Series, skipped []string) {
	byName := map[string]*Series{}
	notFinite := map[string]int{}
	for _, batches := range r.attempts {
		for name, source := range sourcesOf(batches) {
			if byName[name] == nil {
				byName[name] = &Series{Name: name}
			}
			if len(source.steps) > 0 {
				byName[name].rewindTo(slices.Min(source.steps))
			}
			byName[name].extend(source.batches)
			notFinite[name] += source.notFinite
		}
	}
	skipped = r.skippedParts()
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		all = append(all, byName[name].inOrder())
		if notFinite[name] > 0 {
			skipped = append(skipped, describeNotFinite(name, notFinite[name]))
		}
	}
	return all, skipped
}

// skippedParts describes the parts of files that could not be read, and how often each was met.
func (r *Reader) skippedParts() (skipped []string) {
	counts := map[string]int{}
	for _, batches := range r.attempts {
		for _, b := range batches {
			if b.Skipped != "" {
				counts[b.Skipped]++
			}
		}
	}
	for _, note := range slices.Sorted(maps.Keys(counts)) {
		skipped = append(skipped, fmt.Sprintf("%s (%s)", note, text.Count(counts[note], "time")))
	}
	return skipped
}

func describeNotFinite(name string, count int) string {
	verb := "were"
	if count == 1 {
		verb = "was"
	}
	return fmt.Sprintf("%s: %s that %s NaN or infinite", name, text.Count(count, "value"), verb)
}

// rewindTo drops the values from a step on.
func (s *Series) rewindTo(step int64) {
	*s = s.inOrder()
	kept, _ := slices.BinarySearch(s.Steps, step)
	s.Steps = s.Steps[:kept]
	s.Values = s.Values[:kept]
}

// extend adds batches. A value with no step comes after all those so far.
func (s *Series) extend(batches []Batch) {
	highest := int64(-1)
	for _, step := range s.Steps {
		highest = max(highest, step)
	}
	for _, b := range batches {
		for i := range b.Values {
			step := highest + 1
			if b.Steps != nil {
				step = b.Steps[i]
			}
			s.Steps = append(s.Steps, step)
			highest = max(highest, step)
		}
		s.Values = append(s.Values, b.Values...)
		s.Diverged = b.Diverged
	}
}

// inOrder sorts the points by step, and keeps the last one logged for each step.
func (s Series) inOrder() Series {
	order := make([]int, len(s.Steps))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(cmp.Compare(s.Steps[a], s.Steps[b]), a-b) })
	kept := order[:0]
	for i, index := range order {
		if i+1 == len(order) || s.Steps[order[i+1]] != s.Steps[index] {
			kept = append(kept, index)
		}
	}
	return s.pick(kept)
}

// pick returns the series with only the points at these indices.
func (s Series) pick(indices []int) Series {
	picked := Series{
		Name:     s.Name,
		Steps:    make([]int64, len(indices)),
		Values:   make([]float64, len(indices)),
		Diverged: s.Diverged,
	}
	for i, index := range indices {
		picked.Steps[i] = s.Steps[index]
		picked.Values[i] = s.Values[index]
	}
	return picked
}
