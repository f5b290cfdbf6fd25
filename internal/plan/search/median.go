package search

import "slices"

// A Curve is a trial's loss at some of its steps, in order.
type Curve struct {
	Steps  []int64
	Losses []float64
}

const (
	// quorum is how many trials must have run to their end before any is stopped.
	quorum = 3
	// graceShare is the part of those trials' length, as 1/n, for which a trial is left alone.
	graceShare = 5
)

// ShouldStop is the median rule: a trial stops if its best loss so far is worse than the
// median of the finished trials' mean losses up to the same step.
func ShouldStop(trial Curve, finished []Curve) bool {
	if len(trial.Steps) == 0 {
		return false
	}
	step := trial.Steps[len(trial.Steps)-1]
	var means, shares []float64
	for _, c := range finished {
		n, _ := slices.BinarySearch(c.Steps, step+1)
		// A curve that starts later says nothing, and at a curve's end the trial is as good as done.
		if n == 0 || n == len(c.Steps) {
			continue
		}
		sum := 0.0
		for _, loss := range c.Losses[:n] {
			sum += loss
		}
		means = append(means, sum/float64(n))
		shares = append(shares, float64(n)/float64(len(c.Steps)))
	}
	if len(means) < quorum || median(shares) < 1.0/graceShare {
		return false
	}
	return slices.Min(trial.Losses) > median(means)
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}
