package report

import (
	"context"
	"slices"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/run/metrics"
)

// A Curve is the points of one line in one plot.
type Curve struct {
	Steps  []int64   `json:"steps"`
	Values []float64 `json:"values"`
	// Times has each point's time in Unix milliseconds, or 0. It is empty if none is known, and for a mean.
	Times    []int64 `json:"times,omitempty"`
	Diverged bool    `json:"diverged,omitempty"`
	// Spreads and Seeds are set for a mean: the standard deviation at each step, and how many runs have reached it.
	Spreads []float64 `json:"spreads,omitempty"`
	Seeds   []int     `json:"seeds,omitempty"`
	// Smoothed is set if it was asked for.
	Smoothed []float64 `json:"smoothed,omitempty"`
	// Means and Counts are as in a metrics.Plot. They let a report in one file smooth a curve that has been thinned.
	Means  []float64 `json:"means,omitempty"`
	Counts []int     `json:"counts,omitempty"`
}

// A CurveQuery says which points of a metric are wanted.
type CurveQuery struct {
	Metric string `json:"metric"`
	// IsUsage is set if Metric is one of a page's Usage. Such a curve is always whole, and never smoothed.
	IsUsage bool `json:"usage"`
	// Steps is nil for all.
	Steps *metrics.Range `json:"steps"`
	// Points is about how many are wanted.
	Points int `json:"points"`
	// Smoothing is the weight of the past in a moving average, from 0 to below 1.
	Smoothing float64 `json:"smoothing"`
}

// Curve returns a metric of a run, or its mean over several. It is as of the last Page that had those runs.
func (b *Builder) Curve(ctx context.Context, runs []*client.Run, q CurveQuery) (Curve, error) {
	if q.IsUsage {
		if len(runs) != 1 {
			return Curve{}, nil
		}
		r := b.readerOf(runs[0])
		_, err := r.measuredSource(ctx)
		return curveOfPlot(r.overview().usage[q.Metric]), unlessUnstarted(err)
	}

	names := []string{q.Metric}
	curves, err := b.curves(ctx, runs, metrics.Query{Names: names, Steps: q.Steps, Limit: q.Points})
	curve := curves[q.Metric]
	if err != nil || q.Smoothing == 0 || len(curve.Steps) == 0 {
		return curve, err
	}

	// The average is over every value from the first, and not only over those that are drawn.
	curves, err = b.curves(ctx, runs, metrics.Query{Names: names})
	whole := curves[q.Metric]
	if err != nil || len(whole.Steps) == 0 {
		return curve, err
	}
	smoothed := smooth(whole.Values, q.Smoothing)
	for _, step := range curve.Steps {
		at, _ := slices.BinarySearch(whole.Steps, step)
		curve.Smoothed = append(curve.Smoothed, smoothed[min(at, len(smoothed)-1)])
	}
	return curve, nil
}

// curves returns the curves of a line, by the names of their metrics.
func (b *Builder) curves(ctx context.Context, runs []*client.Run, q metrics.Query) (map[string]Curve, error) {
	var members []*client.Results
	for _, r := range runs {
		s, err := b.readerOf(r).measuredSource(ctx)
		if err == nil {
			members = append(members, s.results)
		} else if err := unlessUnstarted(err); err != nil {
			return nil, err
		}
	}

	curves := map[string]Curve{}
	if len(members) == 0 {
		return curves, nil
	}
	if len(runs) == 1 {
		plots, err := members[0].Plots(ctx, q)
		for _, plot := range plots {
			curves[plot.Name] = curveOfPlot(plot)
		}
		return curves, err
	}
	bands, err := client.Bands(ctx, members, q)
	for _, band := range bands {
		curve := curveOfPlot(band.Plot)
		curve.Spreads = band.Stds
		curve.Seeds = band.Runs
		curves[band.Name] = curve
	}
	return curves, err
}

func curveOfPlot(p metrics.Plot) Curve {
	return Curve{Steps: p.Steps, Values: p.Values, Times: p.Times, Diverged: p.Diverged, Means: p.Means, Counts: p.Counts}
}

// smooth returns an exponential moving average that does not lean towards zero at its start, as TensorBoard's.
func smooth(values []float64, weight float64) []float64 {
	smoothed := make([]float64, len(values))
	var average, share float64
	for i, value := range values {
		share = share*weight + 1 - weight
		part := (1 - weight) / share
		// Rounding must not take it out of the values' range, which at the largest numbers would be to infinity.
		average = min(max(average*(1-part)+value*part, min(average, value)), max(average, value))
		smoothed[i] = average
	}
	return smoothed
}
