package search

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/plan"
)

func TestGridCoversEachPointOnce(t *testing.T) {
	s := &plan.Sweep{Method: plan.Grid, Params: []plan.Param{
		{Min: 1, Max: 3, Whole: true, Log: true},
		{Min: 0.5, Max: 0.5},
		{Values: []string{"1e-3", "no"}},
	}}
	var got []string
	for n := range 6 {
		got = append(got, strings.Join(Next(s, "", n+1, nil), " "))
	}
	if want := "1 0.5 1e-3|1 0.5 no|2 0.5 1e-3|2 0.5 no|3 0.5 1e-3|3 0.5 no"; strings.Join(got, "|") != want {
		t.Error(got)
	}
}

func TestValuesStayInRangeAndFollowTheSeed(t *testing.T) {
	params := []plan.Param{
		{Min: 1e-5, Max: 0.1, Log: true},
		{Min: -2, Max: 2, Whole: true},
		{Min: 0.99990, Max: 0.99999},
		{Min: 3, Max: 3},
	}
	for _, method := range []string{plan.Random, plan.Bayes} {
		s := &plan.Sweep{Method: method, Params: params}
		var earlier []Observation
		distinct := []map[string]bool{{}, {}, {}, {}}
		small := 0
		for n := 1; n <= 100; n++ {
			values := Next(s, "seed", n, earlier)
			for i, x := range numbers(values) {
				distinct[i][values[i]] = true
				if isInRange := x >= params[i].Min && x <= params[i].Max; !isInRange {
					t.Fatalf("%s gives %v", method, values)
				}
			}
			if numbers(values)[0] < 1e-3 {
				small++
			}
			if !slices.Equal(values, Next(s, "seed", n, earlier)) || slices.Equal(values, Next(s, "other", n, earlier)) {
				t.Fatalf("%s: trial %d does not follow from the seed", method, n)
			}
			earlier = append(earlier, Observation{Values: values, Loss: float64(n % 7)})
		}
		if len(distinct[1]) != 5 || len(distinct[2]) < 50 {
			t.Errorf("%s gives %d and %d distinct values", method, len(distinct[1]), len(distinct[2]))
		}
		if method == plan.Random && (small < 35 || small > 65) {
			t.Errorf("%d of 100 values are in the lower half of a log scale", small)
		}
	}
}

func numbers(values []string) (x []float64) {
	for _, value := range values {
		number, _ := strconv.ParseFloat(value, 64)
		x = append(x, number)
	}
	return x
}

func square(x float64) float64 { return x * x }

func cube(n int, low, high float64) []plan.Param {
	return slices.Repeat([]plan.Param{{Min: low, Max: high}}, n)
}

// Each of these is least at 0.
var functions = []struct {
	name   string
	params []plan.Param
	f      func(x []float64) float64
}{
	{"branin", []plan.Param{{Min: -5, Max: 10}, {Min: 0, Max: 15}}, func(x []float64) float64 {
		return square(x[1]-5.1/(4*math.Pi*math.Pi)*x[0]*x[0]+5/math.Pi*x[0]-6) + 10*(1-1/(8*math.Pi))*math.Cos(x[0]) + 10 - 0.397887
	}},
	{"rosenbrock-3", cube(3, -2, 2), func(x []float64) (sum float64) {
		for i := range 2 {
			sum += 100*square(x[i+1]-x[i]*x[i]) + square(1-x[i])
		}
		return sum
	}},
	{"ackley-4", cube(4, -10, 20), func(x []float64) float64 {
		var squares, cosines float64
		for _, v := range x {
			squares += v * v / 4
			cosines += math.Cos(2*math.Pi*v) / 4
		}
		return 20 + math.E - 20*math.Exp(-0.2*math.Sqrt(squares)) - math.Exp(cosines)
	}},
	{"styblinski-tang-6", cube(6, -5, 5), func(x []float64) (sum float64) {
		for _, v := range x {
			sum += (v*v*v*v-16*v*v+5*v)/2 + 39.16617
		}
		return sum
	}},
}

const (
	seeds = 20
	// fewSeeds is enough to tell two methods apart. The benchmark measures by how much.
	fewSeeds = 5
	budget   = 60
)

// regret returns the median, over some seeds, of the best value that a method finds.
func regret(method string, params []plan.Param, f func([]float64) float64, sweeps int) float64 {
	var bests []float64
	for seed := range sweeps {
		var earlier []Observation
		best := math.Inf(1)
		for n := 1; n <= budget; n++ {
			values := Next(&plan.Sweep{Method: method, Params: params}, fmt.Sprint(seed), n, earlier)
			loss := f(numbers(values))
			earlier = append(earlier, Observation{Values: values, Loss: loss})
			best = min(best, loss)
		}
		bests = append(bests, best)
	}
	return median(bests)
}

const steps = 50

// noisyCurve returns the losses of a trial that falls to floor, at a rate of its own.
func noisyCurve(floor float64, random *rand.Rand) Curve {
	rate := 0.08 + 0.12*random.Float64()
	var c Curve
	for step := range steps {
		c.Steps = append(c.Steps, int64(step))
		c.Losses = append(c.Losses, floor+(6-floor)*math.Exp(-rate*float64(step))+0.05*random.NormFloat64())
	}
	return c
}

// stepsRun returns how many of a trial's steps the median rule lets it run.
func stepsRun(trial Curve, finished []Curve) int {
	for n := range steps {
		if ShouldStop(Curve{Steps: trial.Steps[:n], Losses: trial.Losses[:n]}, finished) {
			return n
		}
	}
	return steps
}

// stopping runs random sweeps of noisy curves that fall to Branin's value.
// It returns the share of the steps that were run, and in how many sweeps the best trial ran to its end.
func stopping() (share float64, keptBest int) {
	branin := functions[0]
	sweep := &plan.Sweep{Method: plan.Random, Params: branin.params}
	total := 0
	for seed := range seeds {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		var finished []Curve
		best := math.Inf(1)
		bestFinished := false
		for n := 1; n <= budget; n++ {
			values := Next(sweep, fmt.Sprint(seed), n, nil)
			trial := noisyCurve(math.Log1p(branin.f(numbers(values))), random)
			ran := stepsRun(trial, finished)
			total += ran
			if ran == steps {
				finished = append(finished, trial)
			}
			if last := trial.Losses[steps-1]; last < best {
				best = last
				bestFinished = ran == steps
			}
		}
		if bestFinished {
			keptBest++
		}
	}
	return float64(total) / (seeds * budget * steps), keptBest
}

func TestBayesBeatsRandom(t *testing.T) {
	for _, c := range functions {
		bayes := regret(plan.Bayes, c.params, c.f, fewSeeds)
		random := regret(plan.Random, c.params, c.f, fewSeeds)
		if bayes >= random {
			t.Errorf("on %s bayes finds %g, and random %g", c.name, bayes, random)
		}
	}
}

func TestEarlyStoppingSavesStepsAndKeepsTheBest(t *testing.T) {
	if share, kept := stopping(); share > 0.7 || kept < seeds {
		t.Errorf("it ran %.2f of the steps, and kept the best trial in %d of %d sweeps", share, kept, seeds)
	}
}

func BenchmarkSearch(b *testing.B) {
	for b.Loop() {
		for _, c := range functions {
			bayes := regret(plan.Bayes, c.params, c.f, seeds)
			random := regret(plan.Random, c.params, c.f, seeds)
			b.ReportMetric(bayes/random, "x-random-on-"+c.name)
		}
		share, kept := stopping()
		b.ReportMetric(share, "x-steps")
		b.ReportMetric(float64(kept), "best-kept-of-20")
	}
	b.ReportMetric(0, "ns/op")
}
