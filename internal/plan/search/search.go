// Package search chooses a sweep's trials, and which of them to stop. Everything here is a pure function.
package search

import (
	"crypto/sha256"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/sortie/sortie/internal/plan"
)

// An Observation is an earlier trial.
type Observation struct {
	Values []string
	// Loss is lower for a better trial, and +Inf for one that failed or has yet to end.
	Loss float64
}

// Next returns the values of trial n, counted from 1, one for each of the sweep's parameters.
func Next(s *plan.Sweep, seed string, n int, earlier []Observation) []string {
	if s.Settings == nil {
		return choose(s.Method, s.Params, seed, n, earlier)
	}

	listed := len(s.Settings[0])
	var numbered []Observation
	if s.Method == plan.Bayes {
		for _, o := range earlier {
			at := slices.IndexFunc(s.Settings, func(setting []string) bool { return slices.Equal(setting, o.Values[:listed]) })
			numbered = append(numbered, Observation{Values: append([]string{strconv.Itoa(at)}, o.Values[listed:]...), Loss: o.Loss})
		}
	}
	values := choose(s.Method, Axes(s), seed, n, numbered)
	at, _ := strconv.Atoi(values[0]) // Axes has made it.
	return slices.Concat(s.Settings[at], values[1:])
}

// Axes returns what a sweep can vary on its own. Listed settings are one such parameter, whose values are their numbers.
func Axes(s *plan.Sweep) []plan.Param {
	if s.Settings == nil {
		return s.Params
	}
	var numbers plan.Param
	for i := range s.Settings {
		numbers.Values = append(numbers.Values, strconv.Itoa(i))
	}
	return append([]plan.Param{numbers}, s.Params[len(s.Settings[0]):]...)
}

func choose(method string, params []plan.Param, seed string, n int, earlier []Observation) []string {
	if method == plan.Grid {
		return gridPoint(params, n-1)
	}
	trialSeed := sha256.Sum256(fmt.Append(nil, seed, "\x00", n))
	random := rand.New(rand.NewChaCha8(trialSeed))
	if method == plan.Bayes {
		if values := mostPromising(params, earlier, random); values != nil {
			return values
		}
	}
	return valuesAt(params, func(int) float64 { return random.Float64() })
}

// gridPoint returns the point with this index, counted from 0. The last parameter changes fastest.
func gridPoint(params []plan.Param, index int) []string {
	values := make([]string, len(params))
	for i, p := range slices.Backward(params) {
		p.Log = false // A grid has every value, so it needs no scale.
		size := int(Size(p))
		values[i] = valueAt(p, (float64(index%size)+0.5)/float64(size))
		index /= size
	}
	return values
}

// Size is the number of a parameter's values; +Inf for a range of real numbers.
func Size(p plan.Param) float64 {
	switch {
	case p.Values != nil:
		return float64(len(p.Values))
	case p.Whole || p.Min == p.Max:
		return p.Max - p.Min + 1
	}
	return math.Inf(1)
}

// valuesAt returns each parameter's value at a position. A parameter is searched as a position from 0 to 1.
func valuesAt(params []plan.Param, position func(i int) float64) []string {
	values := make([]string, len(params))
	for i, p := range params {
		values[i] = valueAt(p, position(i))
	}
	return values
}

// bounds returns the ends of a range on its own scale. It widens a range of whole numbers, so that its ends get a full share.
func bounds(p plan.Param) (low, high float64) {
	low, high = p.Min, p.Max
	if p.Whole {
		low -= 0.5
		high += 0.5
	}
	if p.Log {
		return math.Log(low), math.Log(high)
	}
	return low, high
}

func valueAt(p plan.Param, position float64) string {
	if p.Values != nil {
		index := int(position * float64(len(p.Values)))
		return p.Values[min(index, len(p.Values)-1)]
	}
	low, high := bounds(p)
	value := low + position*(high-low)
	if p.Log {
		value = math.Exp(value)
	}
	if p.Whole {
		return strconv.FormatInt(int64(clamp(p, math.Round(value))), 10)
	}
	return strconv.FormatFloat(clamp(p, shorten(p, value)), 'g', -1, 64)
}

func clamp(p plan.Param, value float64) float64 { return min(max(value, p.Min), p.Max) }

// shorten rounds a value to a few digits, which are easier to read and to type again. A narrow range needs more.
func shorten(p plan.Param, value float64) float64 {
	width := p.Max - p.Min + math.SmallestNonzeroFloat64
	extraDigits := min(12, max(0, math.Log10(math.Abs(value)/width+1)))
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 4+int(extraDigits), 64), 64)
	return rounded
}

// positionOf is the reverse of valueAt.
func positionOf(p plan.Param, text string) float64 {
	if p.Values != nil {
		return (float64(slices.Index(p.Values, text)) + 0.5) / float64(len(p.Values))
	}
	low, high := bounds(p)
	value, _ := strconv.ParseFloat(text, 64)
	if p.Log {
		value = math.Log(value)
	}
	return (value - low) / max(high-low, math.SmallestNonzeroFloat64)
}
