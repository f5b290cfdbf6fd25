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
func mostPromising(params []plan.Param, earlier []Observation, random *rand.Rand) (best []string) {
	ranked := slices.SortedStableFunc(slices.Values(earlier), func(a, b Observation) int { return cmp.Compare(a.Loss, b.Loss) })
	results := 0
	for _, o := range ranked {
		if !math.IsInf(o.Loss, 1) {
			results++
		}
	}
	if results < warmUp {
		return nil
	}
	split := min(max(results*15/100, 2), 25)
	good := newDensity(params, ranked[:split])
	bad := newDensity(params, ranked[split:])
	bestScore := math.Inf(-1)
	for range candidates {
		values := good.sample(random)
		if slices.ContainsFunc(earlier, func(o Observation) bool { return slices.Equal(o.Values, values) }) {
			continue
		}
		if score := good.at(values) / bad.at(values); score > bestScore {
			best = values
			bestScore = score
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
	// By Scott's rule, the kernels narrow as the trials grow in number.
	width := 0.14 * math.Pow(float64(len(trials)), -1/float64(len(params)+4))
	d := density{params: params, width: width}
	for _, o := range trials {
		d.centres = append(d.centres, positions(params, o.Values))
	}
	return d
}

// strayChance is the chance that a kernel gives any of a list's values, and not its own.
const strayChance = 0.25

// sample draws values from one of the kernels, the flat one included.
func (d density) sample(random *rand.Rand) []string {
	kernel := random.IntN(len(d.centres) + 1)
	if kernel == len(d.centres) {
		return valuesAt(d.params, func(int) float64 { return random.Float64() })
	}
	return valuesAt(d.params, func(i int) float64 { return d.sampleNear(i, d.centres[kernel][i], random) })
}

// sampleNear draws a position for parameter i from the kernel around centre.
func (d density) sampleNear(i int, centre float64, random *rand.Rand) float64 {
	if d.params[i].Values != nil {
		if random.Float64() < strayChance {
			return random.Float64()
		}
		return centre
	}
	for {
		position := centre + d.widthOf(i)*random.NormFloat64()
		if position >= 0 && position <= 1 {
			return position
		}
	}
}

// widthOf reaches the next whole number, however few the range has.
func (d density) widthOf(i int) float64 { return max(d.width, 0.5/Size(d.params[i])) }

// at returns the density at some values.
func (d density) at(values []string) float64 {
	point := positions(d.params, values)
	sum := 1.0 // This is the flat kernel's part.
	for _, centre := range d.centres {
		kernel := 1.0
		for i := range d.params {
			kernel *= d.kernelAt(i, centre[i], point[i])
		}
		sum += kernel
	}
	return sum / float64(len(d.centres)+1)
}

// kernelAt returns, for parameter i, the height at position of the kernel around centre.
func (d density) kernelAt(i int, centre, position float64) float64 {
	if p := d.params[i]; p.Values != nil {
		if position == centre {
			return strayChance + (1-strayChance)*Size(p)
		}
		return strayChance
	}
	// A range has a normal distribution, cut off at 0 and 1.
	width := d.widthOf(i)
	z := (position - centre) / width
	inside := (math.Erf((1-centre)/width/math.Sqrt2) + math.Erf(centre/width/math.Sqrt2)) / 2
	return math.Exp(-z*z/2) / (width * math.Sqrt(2*math.Pi) * inside)
}
