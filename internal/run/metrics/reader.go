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
		for j := 0; err == nil && j < len(journals); j++ {
			if key := folder + "/" + journals[j].Name; journals[j].Size > r.offsets[key] {
				news, err = true, r.read(ctx, s, key, &r.attempts[i])
			}
		}
		if err != nil {
			return news, err
		}
	}
	return news, nil
}

func (r *Reader) read(ctx context.Context, s store.Store, key string, into *[]Batch) error {
	body, err := journal.Open(ctx, s, key, r.offsets[key])
	if err != nil {
		return err
	}
	defer body.Close()
	for lines := bufio.NewReader(body); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		var b Batch
		if r.offsets[key] += int64(len(line)); json.Unmarshal(line, &b) == nil && (b.Steps == nil || len(b.Steps) == len(b.Values)) {
			*into = append(*into, b)
		}
	}
}

// Series returns each metric by name, and what was skipped. Where a step was logged twice
// the later value stands, and an attempt that goes back to a checkpoint undoes what came after that.
func (r *Reader) Series() (all []Series, skipped []string) {
	byName, notes, notFinite := map[string]*Series{}, map[string]int{}, map[string]int{}
	for _, batches := range r.attempts {
		for _, b := range batches {
			if b.Skipped != "" {
				notes[b.Skipped]++
			}
		}
		for name, source := range sourcesOf(batches) {
			s := cmp.Or(byName[name], &Series{Name: name})
			if len(source.steps) > 0 {
				*s = s.inOrder()
				kept, _ := slices.BinarySearch(s.Steps, slices.Min(source.steps))
				s.Steps, s.Values = s.Steps[:kept], s.Values[:kept]
			}
			s.extend(source.batches)
			byName[name], notFinite[name] = s, notFinite[name]+source.notFinite
		}
	}
	for _, note := range slices.Sorted(maps.Keys(notes)) {
		skipped = append(skipped, fmt.Sprintf("%s (%s)", note, text.Count(notes[note], "time")))
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		if all = append(all, byName[name].inOrder()); notFinite[name] > 0 {
			verb := "were"
			if notFinite[name] == 1 {
				verb = "was"
			}
			skipped = append(skipped, fmt.Sprintf("%s: %s that %s NaN or infinite", name, text.Count(notFinite[name], "value"), verb))
		}
	}
	return all, skipped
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
			s.Steps, highest = append(s.Steps, step), max(highest, step)
		}
		s.Values, s.Diverged = append(s.Values, b.Values...), b.Diverged
	}
}

func (s Series) inOrder() Series {
	order := make([]int, len(s.Steps))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(cmp.Compare(s.Steps[a], s.Steps[b]), a-b) })
	kept := order[:0]
	for i, at := range order {
		if i+1 == len(order) || s.Steps[order[i+1]] != s.Steps[at] {
			kept = append(kept, at)
		}
	}
	return s.pick(kept)
}

func (s Series) pick(indices []int) Series {
	picked := Series{s.Name, make([]int64, len(indices)), make([]float64, len(indices)), s.Diverged}
	for i, at := range indices {
		picked.Steps[i], picked.Values[i] = s.Steps[at], s.Values[at]
	}
	return picked
}
