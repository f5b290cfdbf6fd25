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
	Plot
	Stds []float64
	// Runs says how many of the runs have a value at each step.
	Runs []int
}

// BandOf averages series at the steps that any of them has in a range, and thins the mean to a limit as Thin does.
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

	average := Series{Steps: steps, Values: make([]float64, len(steps))}
	if len(all) > 0 {
		average.Name = all[0].Name
	}
	var values []float64
	for i, step := range steps {
		values = appendValuesAt(values[:0], all, step)
		average.Values[i] = mean(values)
	}

	band := Band{Plot: average.Thin(limit)}
	for _, step := range band.Steps {
		values = appendValuesAt(values[:0], all, step)
		_, std := Spread(values)
		band.Stds = append(band.Stds, std)
		band.Runs = append(band.Runs, len(values))
	}
	return band
}

// appendValuesAt adds the value of each series that covers a step.
func appendValuesAt(values []float64, all []Series, step int64) []float64 {
	for _, s := range all {
		if value, isCovered := s.valueAt(step); isCovered {
			values = append(values, value)
		}
	}
	return values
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
