package client

import (
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
)

// applyLimits holds the plan by itself to its target's limits. What the job leaves open is made to fit.
// Whether the other runs leave room for it is for the target to say.
func (c *checker) applyLimits() {
	if c.Plan.In != "" { // Its hold is within them.
		return
	}
	c.applyTimeLimit()
	c.applyGPULimit()
}

func (c *checker) applyTimeLimit() {
	p := c.Plan
	limit := p.Target.Limits.Time
	switch {
	case limit == 0:
	case p.Time > limit:
		c.Problems.Add(problem.Errorf(problem.LargerThanLimit, "the run asks for %s, and the limit on %s is %s",
			units.Duration(p.Time), p.Target.Name, units.Duration(limit)).
			WithFix("pass --time %s; `limits` is in the targets file", units.Duration(limit)))
	case p.TimeLimit() == 0 || p.TimeLimit() > limit:
		p.Time = limit
		c.note("the job names no time limit, so it gets the target's, %s", units.Duration(limit))
	}
}

func (c *checker) applyGPULimit() {
	p := c.Plan
	limit := p.Target.Limits.GPUs
	if limit == nil || p.Accelerators() <= *limit {
		return
	}

	fix := "ask for fewer with --gpus or --num-nodes"
	if workers := *limit / p.AcceleratorsPerWorker(); workers > 0 {
		if p.Sweep.Parallel == 0 {
			sweep := *p.Sweep
			sweep.Parallel = workers
			p.Sweep = &sweep
			return
		}
		fix = "lower the sweep's `parallel`, or leave it out"
	}
	c.Problems.Add(problem.Errorf(problem.LargerThanLimit, "the run asks for %s at once, and the limit on %s is %d",
		text.Count(p.Accelerators(), "GPU"), p.Target.Name, *limit).
		WithFix("%s; `limits` is in the targets file", fix))
}
