package metrics

import (
	"cmp"
	"math"
	"slices"
)

// A Series is one metric, in order of step.
type Series struct {
	Name   string    `json:"name"`
	Steps  []int64   `json:"steps"`
	Values []float64 `json:"values"`
	// Times says when each value was logged, in milliseconds since 1970, or has 0. It is empty if none is known.
	Times []int64 `json:"times,omitempty"`
	// Diverged is set if its latest value was NaN, infinite or missing. Values has only the finite ones.
	Diverged bool `json:"diverged,omitempty"`
}

// Last returns the series' last value, or nil if it has diverged.
func (s Series) Last() *float64 {
	if s.Diverged || len(s.Values) == 0 {
		return nil
	}
	last := s.Values[len(s.Values)-1]
	return &last
}

// A Range is the steps from one to another, with both ends.
type Range struct{ From, To int64 }

var allSteps = Range{From: math.MinInt64, To: math.MaxInt64}

func (r Range) has(step int64) bool { return r.From <= step && step <= r.To }

// within returns those points that lie in a range. They must be in order of step.
func (p points) within(r Range) points {
	from, _ := slices.BinarySearch(p.Steps, r.From)
	to, isFound := slices.BinarySearch(p.Steps, r.To)
	if isFound {
		to++
	}
	return p.slice(from, max(from, to))
}

// series names points that are in order of step.
func (p points) series(name string, hasDiverged bool) Series {
	s := Series{Name: name, Steps: p.Steps, Values: p.Values, Times: knownTimes(p.Times), Diverged: hasDiverged}
	if s.Values == nil { // In JSON they are lists, even if they are empty.
		s.Steps = []int64{}
		s.Values = []float64{}
	}
	return s
}

// knownTimes returns nil for times of which none is known.
func knownTimes(times []int64) []int64 {
	if slices.ContainsFunc(times, func(when int64) bool { return when != 0 }) {
		return times
	}
	return nil
}

// settle returns the points that stand, in order of step, of what each attempt has logged. Where a step was logged twice
// the later value stands, and an attempt that goes back to a checkpoint undoes what came after that.
func settle(attempts []points) points {
	var all points
	for _, logged := range attempts {
		if first, hasSteps := lowestStep(logged.Steps); hasSteps {
			all = all.inOrder().within(Range{From: allSteps.From, To: first - 1})
		}
		all.extend(logged)
	}
	return all.inOrder()
}

func lowestStep(steps []int64) (lowest int64, isFound bool) {
	for _, step := range steps {
		if step != noStep && (!isFound || step < lowest) {
			lowest = step
			isFound = true
		}
	}
	return lowest, isFound
}

// extend adds points. A value with no step comes after all those so far.
func (p *points) extend(more points) {
	p.append(more)
	highest := int64(-1)
	for i, step := range p.Steps {
		if step == noStep {
			p.Steps[i] = highest + 1
		}
		highest = max(highest, p.Steps[i])
	}
}

// inOrder sorts the points by step, and keeps the last one logged for each step.
func (p points) inOrder() points {
	if isRising(p.Steps) {
		return p
	}
	indices := make([]int, len(p.Steps))
	for i := range indices {
		indices[i] = i
	}
	slices.SortFunc(indices, func(a, b int) int { return cmp.Or(cmp.Compare(p.Steps[a], p.Steps[b]), a-b) })

	var sorted points
	for _, i := range indices {
		last := len(sorted.Steps) - 1
		if last < 0 || sorted.Steps[last] != p.Steps[i] {
			sorted.append(p.slice(i, i+1))
		} else if sorted.Values[last] != p.Values[i] { // A value that a rewritten file only repeats keeps its time.
			sorted.Values[last] = p.Values[i]
			sorted.Times[last] = p.Times[i]
		}
	}
	return sorted
}
