package metrics

import (
	"math"
	"testing"

	"github.com/sortie/sortie/test/testenv"
)

// stepped returns a metric's values from one step up to another.
func stepped(name string, from, to int64, value func(step int64) float64) Batch {
	b := Batch{Name: name}
	for step := from; step < to; step++ {
		b.Steps = append(b.Steps, step)
		b.Values = append(b.Values, value(step))
	}
	return b
}

// falling returns a noisy loss, for a model that had been trained for some steps before step 0.
func falling(before int64, seed float64) func(int64) float64 {
	return func(step int64) float64 { return 20/float64(before+step+10) + math.Sin(seed*float64(step+1))/20 }
}

func counting(from int64) func(int64) float64 {
	return func(step int64) float64 { return float64(from + step) }
}

func flat(step int64) float64 { return math.Sin(float64(step * step)) }

func courseOfBatches(batches []Batch) Course {
	var d digest
	for _, b := range batches {
		d.add(&b)
	}
	return courseOf(d.Tracks)
}

func inTable(b Batch) Batch {
	b.File = "history.csv"
	return b
}

func TestHowAnAttemptHasStarted(t *testing.T) {
	first := stepped("loss", 0, 100, falling(0, 1))
	rate := stepped("lr", 0, 100, counting(0))
	for name, c := range map[string]struct {
		earlier, later []Batch
		want           Start
	}{
		"the same again":    {[]Batch{first}, []Batch{first}, Relearned},
		"with another seed": {[]Batch{first}, []Batch{stepped("loss", 0, 90, falling(0, 2))}, Relearned},
		"beside a clock": {
			[]Batch{first, stepped("time", 0, 100, counting(0))},
			[]Batch{first, stepped("time", 0, 100, counting(500))},
			Relearned,
		},
		"from its last step":       {[]Batch{first}, []Batch{stepped("loss", 100, 200, falling(0, 1))}, WentOn},
		"from an early checkpoint": {[]Batch{first}, []Batch{stepped("loss", 10, 90, falling(0, 1))}, WentOn},
		"after an evaluation at step 0": {
			[]Batch{first},
			[]Batch{stepped("loss", 0, 1, falling(0, 1)), stepped("loss", 100, 200, falling(0, 1))},
			WentOn,
		},
		"with its weights and a new count": {
			[]Batch{first, rate},
			[]Batch{stepped("loss", 0, 100, falling(100, 1)), rate},
			WentOn,
		},
		"a table written anew": {
			[]Batch{inTable(first)},
			[]Batch{inTable(stepped("loss", 0, 200, falling(0, 1)))},
			Unclear,
		},
		"a loss that is only noise": {
			[]Batch{stepped("loss", 0, 100, flat), rate},
			[]Batch{stepped("loss", 0, 100, flat), rate},
			Recounted,
		},
		"no loss":       {[]Batch{rate}, []Batch{rate}, Recounted},
		"no steps":      {[]Batch{{Name: "loss", Values: first.Values}}, []Batch{{Name: "loss", Values: first.Values}}, Unclear},
		"another stage": {[]Batch{first}, []Batch{stepped("tune_loss", 0, 100, falling(0, 1))}, Unclear},
	} {
		got, _ := courseOfBatches(c.later).StartAfter(courseOfBatches(c.earlier))
		testenv.Equal(t, name, got, c.want)
	}
}

func TestWhetherAnAttemptMayHaveGained(t *testing.T) {
	upTo := func(step int64) Batch { return stepped("loss", 0, step, falling(0, 1)) }
	earlier := []Course{courseOfBatches([]Batch{upTo(80)}), courseOfBatches([]Batch{upTo(100)})}
	for name, c := range map[string]struct {
		later []Batch
		want  bool
	}{
		"no further":    {[]Batch{upTo(100)}, false},
		"further":       {[]Batch{upTo(101)}, true},
		"a new metric":  {[]Batch{upTo(100), stepped("test_loss", 0, 1, flat)}, true},
		"a second fold": {[]Batch{upTo(100), upTo(30)}, true},
	} {
		testenv.Equal(t, name, courseOfBatches(c.later).MayHaveGained(earlier), c.want)
	}
}
