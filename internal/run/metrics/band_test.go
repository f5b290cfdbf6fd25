package metrics

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/sortie/sortie/test/testenv"
)

func TestSpread(t *testing.T) {
	for want, values := range map[string][]float64{
		"5 2.13809":           {2, 4, 4, 4, 5, 5, 7, 9},
		"3 0":                 {3},
		"0.1 0":               {0.1, 0.1, 0.1},
		"1e+09 1":             {1e9 - 1, 1e9, 1e9 + 1},
		"2e-200 1.41421e-200": {1e-200, 3e-200},
		"0 1.79769e+308":      {-math.MaxFloat64, math.MaxFloat64},
	} {
		mean, std := Spread(values)
		testenv.Equal(t, fmt.Sprint(values), fmt.Sprintf("%.6g %.6g", mean, std), want)
	}
}

func TestBand(t *testing.T) {
	all := []Series{
		{Steps: []int64{0, 10, 20}, Values: []float64{1, 3, 5}},
		{Steps: []int64{0, 5, 10}, Values: []float64{3, 4, 3}},
		{},
	}
	describe := func(b Band) string { return fmt.Sprintf("%v %v %.3g %v", b.Steps, b.Values, b.Stds, b.Runs) }
	testenv.Equal(t, "all", describe(BandOf(all, nil, 0)), "[0 5 10 20] [2 3 3 5] [1.41 1.41 0 0] [2 2 2 1]")
	testenv.Equal(t, "its ends", describe(BandOf(all, nil, 2)), "[0 20] [2 5] [1.41 0] [2 1]")
	testenv.Equal(t, "one step", describe(BandOf(all, &Range{From: 4, To: 6}, 0)), "[5] [3] [1.41] [2]")
	testenv.Equal(t, "no step", describe(BandOf(all, &Range{From: 30, To: 40}, 9)), "[] [] [] []")
}

func TestThinnedBandKeepsASpike(t *testing.T) {
	var calm Series
	for step := range int64(1000) {
		calm.Steps = append(calm.Steps, step)
		calm.Values = append(calm.Values, 1)
	}
	spiked := Series{Steps: calm.Steps, Values: slices.Clone(calm.Values)}
	spiked.Values[501] = 9

	band := BandOf([]Series{calm, spiked}, nil, 10)

	at := slices.Index(band.Values, slices.Max(band.Values))
	testenv.Equal(t, "the highest point", fmt.Sprintf("%d: %g ± %.3g", band.Steps[at], band.Values[at], band.Stds[at]), "501: 5 ± 5.66")
	testenv.Equal(t, "whether it is thinned", len(band.Steps) <= 12, true)
}
