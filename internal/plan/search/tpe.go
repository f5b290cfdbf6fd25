package search

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/sortie/sortie/internal/plan"
)

const (
	// warmUp is how many results must be in before they guide the search.
	warmUp     = 8
	candidates = 32
)

// mostPromising is the tree-structured Parzen estimator: among values drawn near the best trials, it takes
// those that are likeliest there and least likely among the rest. Trials under way count among the rest,
// which keeps parallel ones apart. It returns nil while there is too little to go by.
func mostPromising(params []plan.Param, earlier []Observation, dice *rand.Rand) (best []string) {
	ranked := slices.SortedStableFunc(slices.Values(earlier), func(a, b Observation) int { return cmp.Compare(a.Loss, b.Loss) })
	results := slices.IndexFunc(append(ranked, Observation{Loss: math.Inf(1)}), func(o Observation) bool { return math.IsInf(o.Loss, 1) })
	if results < warmUp {
		return nil
	}
	split := min(max(results*15/100, 2), 25)
	good, bad := newDensity(params, ranked[:split]), newDensity(params, ranked[split:])
	bestScore := math.Inf(-1)
	for range candidates {
		values := good.sample(dice)
		if slices.ContainsFunc(earlier, func(o Observation) bool { return slices.Equal(o.Values, values) }) {
			continue
		}
		if score := good.at(values) / bad.at(values); score > bestScore {
			best, bestScore = values, score
		}
	}
	return best
}

// A density is a kernel around each of some trials, and one flat over the whole space.
type density struct {
	params  []plan.Param
	centres [][]float64
	width   float64
}

func positions(params []plan.Param, values []string) []float64 {
	at := make([]float64, len(params))
	for i, p := range params {
		at[i] = positionOf(p, values[i])
	}
	return at
}

func newDensity(params []plan.Param, trials []Observation) density {
	d := density{params: params, width: 0.14 * math.Pow(float64(len(trials)), -1/float64(len(params)+4))} // Scott's rule
	for _, o := range trials {
		d.centres = append(d.centres, positions(params, o.Values))
	}
	return d
}

// strays is the chance that a kernel gives any of a list's values, and not its own.
const strays = 0.25

func (d density) sample(dice *rand.Rand) []string {
	k := dice.IntN(len(d.centres) + 1)
	return draw(d.params, func(i int) float64 {
		switch {
		case k == len(d.centres) || d.params[i].Values != nil && dice.Float64() < strays:
			return dice.Float64()
		case d.params[i].Values != nil:
			return d.centres[k][i]
		}
		for {
			if position := d.centres[k][i] + d.widthOf(i)*dice.NormFloat64(); position >= 0 && position <= 1 {
				return position
			}
		}
	})
}

// widthOf reaches the next whole number, however few the range has.
func (d density) widthOf(i int) float64 { return max(d.width, 0.5/Size(d.params[i])) }

func (d density) at(values []string) float64 {
	point, sum := positions(d.params, values), 1.0
	for _, centre := range d.centres {
		kernel := 1.0
		for i, p := range d.params {
			switch width := d.widthOf(i); {
			case p.Values == nil:
				z := (point[i] - centre[i]) / width
				inside := (math.Erf((1-centre[i])/width/math.Sqrt2) + math.Erf(centre[i]/width/math.Sqrt2)) / 2
				kernel *= math.Exp(-z*z/2) / (width * math.Sqrt(2*math.Pi) * inside)
			case point[i] == centre[i]:
				kernel *= strays + (1-strays)*Size(p)
			default:
				kernel *= strays
			}
		}
		sum += kernel
	}
	return sum / float64(len(d.centres)+1)
}
