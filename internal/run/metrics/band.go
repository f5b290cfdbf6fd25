package metrics

import (
	"math"
	"slices"
)

// Spread returns the mean of some values, and their sample standard deviation, which is 0 for a single one.
func Spread(values []float64) (average, std float64) {
	average = mean(values)
	if len(values) == 1 {
		return average, 0
	}
	// Halving, and Hypot, keep the largest and the smallest numbers within range.
	root := math.Sqrt(float64(len(values) - 1))
	for _, value := range values {
		std = math.Hypot(std, (value/2-average/2)/root)
	}
	return average, min(2*std, math.MaxFloat64)
}

// A Band is the mean of one metric over several runs, with its spread.
type Band struct {
	Name  string    `json:"name"`
	Steps []int64   `json:"steps"`
	Means []float64 `json:"means"`
	Stds  []float64 `json:"stds"`
	// Counts says how many of the runs have a value at each step.
	Counts []int `json:"counts"`
}

// BandOf averages series at the steps that any of them has in a range, or at an even sample of limit such steps, unless that is 0.
// A series counts from its first step to its last. Where it lacks a step between those, it is read off the line that joins
// its neighbours, since seeds that log at the end of each episode never share a step.
func BandOf(all []Series, within *Range, limit int) Band {
	var steps []int64
	for _, s := range all {
		steps = append(steps, s.Steps...)
	}
	if within != nil {
		steps = slices.DeleteFunc(steps, func(step int64) bool { return !within.has(step) })
	}
	slices.Sort(steps)
	steps = slices.Compact(steps)

	kept := len(steps)
	if limit > 0 {
		kept = min(kept, max(limit, 2))
	}
	band := Band{Steps: make([]int64, kept), Means: make([]float64, kept), Stds: make([]float64, kept), Counts: make([]int, kept)}
	var values []float64
	for i := range kept {
		step := steps[i*(len(steps)-1)/max(kept-1, 1)]
		values = values[:0]
		for _, s := range all {
			if value, isCovered := s.valueAt(step); isCovered {
				values = append(values, value)
			}
		}
		band.Steps[i] = step
		band.Means[i], band.Stds[i] = Spread(values)
		band.Counts[i] = len(values)
	}
	if len(all) > 0 {
		band.Name = all[0].Name
	}
	return band
}

func (s Series) valueAt(step int64) (value float64, isCovered bool) {
	i, isLogged := slices.BinarySearch(s.Steps, step)
	if isLogged {
		return s.Values[i], true
	}
	if i == 0 || i == len(s.Steps) {
		return 0, false
	}
	share := float64(step-s.Steps[i-1]) / float64(s.Steps[i]-s.Steps[i-1])
	return s.Values[i-1]*(1-share) + s.Values[i]*share, true
}
