package metrics

import "slices"

// A Plot is a series cut down to the points that are worth drawing.
type Plot struct {
	Series
	// Those points are the extremes of the series, so an average of them would mislead. Means and Counts stand for all of
	// it: the first point kept of each stretch has that stretch's mean and length, and the others have zeros.
	// Both are empty if every point was kept.
	Means  []float64 `json:"means,omitempty"`
	Counts []int     `json:"counts,omitempty"`
}

// Thin returns about limit of the points at most: the ends, and the lowest and highest of each stretch, so that spikes stay.
func (s Series) Thin(limit int) Plot {
	n := len(s.Values)
	if n <= limit {
		return Plot{Series: s}
	}
	stretches := max(1, limit/2)
	var plot Plot
	var kept []int
	for i := range stretches {
		from, to := i*n/stretches, (i+1)*n/stretches
		stretch := s.Values[from:to]
		points := []int{from + slices.Index(stretch, slices.Min(stretch)), from + slices.Index(stretch, slices.Max(stretch))}
		if from == 0 {
			points = append(points, 0)
		}
		if to == n {
			points = append(points, n-1)
		}
		slices.Sort(points)
		points = slices.Compact(points)

		means := make([]float64, len(points))
		means[0] = mean(stretch)
		counts := make([]int, len(points))
		counts[0] = len(stretch)
		kept = append(kept, points...)
		plot.Means = append(plot.Means, means...)
		plot.Counts = append(plot.Counts, counts...)
	}
	plot.Series = s.pick(kept)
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
