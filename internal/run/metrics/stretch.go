package metrics

import (
	"cmp"
	"slices"
)

// A point is one value, with its position among those of its track.
type point struct {
	Index      int
	Step, Time int64
	Value      float64
}

// An order says how the steps of a stretch follow each other.
type order int

const (
	// rising means that each step is higher than the one before.
	rising order = iota
	// counted means that no value has a step.
	counted
	// tangled is any other order. Only all the points can show which of them stand.
	tangled
)

// A stretch sums up points that were logged one after another.
type stretch struct {
	First, Last, Low, High point
	Mean                   float64
	Order                  order
}

func (s stretch) count() int { return s.Last.Index - s.First.Index + 1 }

// stretchOf sums up some points, of which the first has this index.
func stretchOf(p points, index int) stretch {
	at := func(i int) point {
		return point{Index: index + i, Step: p.Steps[i], Time: p.Times[i], Value: p.Values[i]}
	}
	return stretch{
		First: at(0),
		Last:  at(len(p.Values) - 1),
		Low:   at(slices.Index(p.Values, slices.Min(p.Values))),
		High:  at(slices.Index(p.Values, slices.Max(p.Values))),
		Mean:  mean(p.Values),
		Order: orderOf(p.Steps),
	}
}

func orderOf(steps []int64) order {
	if slices.Max(steps) == noStep {
		return counted
	}
	if steps[0] != noStep && isRising(steps) {
		return rising
	}
	return tangled
}

func isRising(steps []int64) bool {
	for i := 1; i < len(steps); i++ {
		if steps[i] <= steps[i-1] {
			return false
		}
	}
	return true
}

// leadsTo reports whether the next stretch goes on in the same order.
func (s stretch) leadsTo(next stretch) bool {
	return s.Order == next.Order && (s.Order == counted || s.Order == rising && s.Last.Step < next.First.Step)
}

// join returns the stretch that covers s and the one after it.
func (s stretch) join(next stretch) stretch {
	joined := s
	joined.Last = next.Last
	if next.Low.Value < s.Low.Value {
		joined.Low = next.Low
	}
	if next.High.Value > s.High.Value {
		joined.High = next.High
	}
	if !s.leadsTo(next) {
		joined.Order = tangled
	}
	share := float64(next.count()) / float64(joined.count())
	joined.Mean = min(max(s.Mean*(1-share)+next.Mean*share, joined.Low.Value), joined.High.Value)
	return joined
}

// appendStretch adds a stretch to a list, as part of the last one if that then has no more than width points.
func appendStretch(list []stretch, next stretch, width int) []stretch {
	last := len(list) - 1
	if last >= 0 && list[last].count()+next.count() <= width {
		list[last] = list[last].join(next)
		return list
	}
	return append(list, next)
}

// appendPoints is appendStretch for points, of which the first has this index.
func appendPoints(list []stretch, p points, index, width int) []stretch {
	for from := 0; from < len(p.Values); from += width {
		to := min(from+width, len(p.Values))
		list = appendStretch(list, stretchOf(p.slice(from, to), index+from), width)
	}
	return list
}

// plotOf keeps the ends of a list of stretches, and the lowest and highest point of each.
func plotOf(list []stretch) Plot {
	var plot Plot
	for i, s := range list {
		kept := []point{s.Low, s.High}
		if i == 0 {
			kept = append(kept, s.First)
		}
		if i == len(list)-1 {
			kept = append(kept, s.Last)
		}
		slices.SortFunc(kept, func(a, b point) int { return cmp.Compare(a.Index, b.Index) })

		first := len(plot.Values)
		for _, p := range slices.Compact(kept) {
			plot.Steps = append(plot.Steps, p.Step)
			plot.Times = append(plot.Times, p.Time)
			plot.Values = append(plot.Values, p.Value)
			plot.Means = append(plot.Means, 0)
			plot.Counts = append(plot.Counts, 0)
		}
		plot.Means[first] = s.Mean
		plot.Counts[first] = s.count()
		plot.Total += s.count()
	}
	plot.Times = knownTimes(plot.Times)
	return plot
}
