package metrics

import "slices"

// A Plot is a series cut down to the points that are worth drawing.
type Plot struct {
	Series
	// Total is how many points it stands for.
	Total int `json:"total"`
	// Those points are the extremes of the series, so an average of them would mislead. Means and Counts stand for all of
	// it: the first point kept of each stretch has that stretch's mean and length, and the others have zeros.
	// Both are empty if every point was kept.
	Means  []float64 `json:"means,omitempty"`
	Counts []int     `json:"counts,omitempty"`
}

// Thin returns about limit of the points at most: the ends, and the lowest and highest of each stretch, so that spikes stay.
// With a limit of 0 it keeps them all.
func (s Series) Thin(limit int) Plot {
	n := len(s.Values)
	if n <= limit || limit == 0 {
		return Plot{Series: s, Total: n}
	}
	all := points{Steps: s.Steps, Times: s.Times, Values: s.Values}
	if all.Times == nil {
		all.Times = make([]int64, n)
	}
	list := make([]stretch, max(1, limit/2))
	for i := range list {
		from, to := i*n/len(list), (i+1)*n/len(list)
		list[i] = stretchOf(all.slice(from, to), from)
	}
	plot := plotOf(list)
	plot.Name = s.Name
	plot.Diverged = s.Diverged
	return plot
}

func mean(values []float64) float64 {
	var sum float64
	for _, value := range values {
		sum += value / float64(len(values))
	}
	// Rounding must not take it out of their range, which at the largest numbers would be to infinity.
	return min(max(sum, slices.Min(values)), slices.Max(values))
}
