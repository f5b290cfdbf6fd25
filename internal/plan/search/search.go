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
	if s.Method == plan.Grid {
		values, rest := make([]string, len(s.Params)), n-1
		for i, p := range slices.Backward(s.Params) {
			size := int(Size(p))
			values[i], rest = valueAt(p, (float64(rest%size)+0.5)/float64(size), false), rest/size
		}
		return values
	}
	dice := rand.New(rand.NewChaCha8(sha256.Sum256(fmt.Append(nil, seed, "\x00", n))))
	if s.Method == plan.Bayes {
		if values := mostPromising(s.Params, earlier, dice); values != nil {
			return values
		}
	}
	return draw(s.Params, func(int) float64 { return dice.Float64() })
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

// Each parameter is searched as a position from 0 to 1.

func draw(params []plan.Param, position func(i int) float64) []string {
	values := make([]string, len(params))
	for i, p := range params {
		values[i] = valueAt(p, position(i), p.Log)
	}
	return values
}

// bounds widens a range of whole numbers, so that its ends get a full share.
func bounds(p plan.Param, log bool) (low, high float64) {
	if low, high = p.Min, p.Max; p.Whole {
		low, high = low-0.5, high+0.5
	}
	if log {
		return math.Log(low), math.Log(high)
	}
	return low, high
}

func valueAt(p plan.Param, position float64, log bool) string {
	if p.Values != nil {
		return p.Values[min(int(position*float64(len(p.Values))), len(p.Values)-1)]
	}
	low, high := bounds(p, log)
	value := low + position*(high-low)
	if log {
		value = math.Exp(value)
	}
	if p.Whole {
		return strconv.FormatInt(int64(min(max(math.Round(value), p.Min), p.Max)), 10)
	}
	// A few digits are easier to read and to type again. A narrow range needs more.
	digits := 4 + int(min(12, max(0, math.Log10(math.Abs(value)/(p.Max-p.Min+math.SmallestNonzeroFloat64)+1))))
	value, _ = strconv.ParseFloat(strconv.FormatFloat(value, 'g', digits, 64), 64)
	return strconv.FormatFloat(min(max(value, p.Min), p.Max), 'g', -1, 64)
}

func positionOf(p plan.Param, text string) float64 {
	if p.Values != nil {
		return (float64(slices.Index(p.Values, text)) + 0.5) / float64(len(p.Values))
	}
	low, high := bounds(p, p.Log)
	value, _ := strconv.ParseFloat(text, 64)
	if p.Log {
		value = math.Log(value)
	}
	return (value - low) / max(high-low, math.SmallestNonzeroFloat64)
}
