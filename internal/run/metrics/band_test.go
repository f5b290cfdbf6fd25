package metrics

import (
	"fmt"
	"math"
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
	describe := func(b Band) string { return fmt.Sprintf("%v %v %.3g %v", b.Steps, b.Means, b.Stds, b.Counts) }
	testenv.Equal(t, "all", describe(BandOf(all, nil, 0)), "[0 5 10 20] [2 3 3 5] [1.41 1.41 0 0] [2 2 2 1]")
	testenv.Equal(t, "its ends", describe(BandOf(all, nil, 2)), "[0 20] [2 5] [1.41 0] [2 1]")
	testenv.Equal(t, "one step", describe(BandOf(all, &Range{From: 4, To: 6}, 0)), "[5] [3] [1.41] [2]")
	testenv.Equal(t, "no step", describe(BandOf(all, &Range{From: 30, To: 40}, 9)), "[] [] [] []")
}
