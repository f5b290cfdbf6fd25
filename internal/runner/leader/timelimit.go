package leader

import (
	"cmp"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/link"
)

// startClock starts the attempt's time.
func (a *attempt) startClock() {
	left := a.timeLeft()
	s := scheduleFor(a.Plan, left)
	if s.warn > 0 {
		a.inbox.postAfter(s.warn, a.warnNodes)
	}
	if s.stop > 0 {
		stop := link.Message{Kind: link.Stop, Grace: link.StopGrace, Finish: finishTime(a.Plan, s, left)}
		a.inbox.postAfter(s.stop, func() { a.settleWith(timeLimitOutcome(a.Plan), stop) })
	}
}

// timeLeft returns how long the platform will let the job run. It is 0 if there is no end, or nothing to save before it.
func (a *attempt) timeLeft() time.Duration {
	savesToBucket := a.Plan.Target.Traits.DiskDiesWithRun
	if a.Plan.Resume == nil && !savesToBucket {
		return 0
	}

	end, err := a.allocationEnd()
	if err != nil {
		a.events.note("cannot learn when the allocation ends: %v", err)
		if savesToBucket {
			return a.Plan.TimeLimit() + plan.SaveTime
		}
		return a.Plan.TimeLimit()
	}
	if end.IsZero() {
		return 0
	}
	return max(time.Until(end), time.Second)
}

// allocationEnd asks the platform, for up to a minute.
func (a *attempt) allocationEnd() (end time.Time, err error) {
	backoff.Until(a.evicted, time.Minute, func() bool {
		end, err = a.Allocation.End(a.ctx)
		if err != nil {
			_ = backoff.Sleep(a.evicted, 10*time.Second) // A scheduler in trouble needs its rest.
		}
		return err == nil
	})
	return end, err
}

func timeLimitOutcome(p *plan.Plan) run.Outcome {
	if limit := p.TimeLimit(); limit > 0 {
		return run.Imposed(run.ReasonTimeLimit, "reached its time limit of %s", units.Duration(limit))
	}
	return run.Imposed(run.ReasonTimeLimit, "reached its time limit")
}

// A schedule says how long after its start an attempt is warned, and stopped. Zero is never.
type schedule struct{ warn, stop time.Duration }

// scheduleFor fits an attempt into its own limit, and into what the platform has left for it (0 if there is no end).
func scheduleFor(p *plan.Plan, left time.Duration) schedule {
	var s schedule
	// A platform enforces a whole number of its steps by itself, and an administrator may yet extend those.
	if step := p.Target.Traits.TimeStep; step == 0 || p.Time%step != 0 {
		s.stop = p.TimeLimit()
	}
	if left > 0 {
		latest := left - timeToSave(p, left)
		if s.stop == 0 || latest < s.stop {
			s.stop = latest
		}
	}

	if p.Resume != nil && p.Resume.Signal != "" && s.stop > 0 {
		grace := cmp.Or(p.Resume.Grace, min(2*time.Minute, s.stop/4))
		s.warn = max(s.stop-grace, s.stop/10)
	}
	return s
}

// timeToSave is how long before the platform's end an attempt is stopped.
func timeToSave(p *plan.Plan, left time.Duration) time.Duration {
	if p.Target.Traits.DiskDiesWithRun {
		return min(plan.SaveTime, left/2)
	}
	return min(max(left/20, 10*time.Second), 3*time.Minute, left/2)
}

// finishTime is how long past its stop an attempt may go on writing a file.
// The next attempt would otherwise start from half of that file.
func finishTime(p *plan.Plan, s schedule, left time.Duration) time.Duration {
	switch {
	case p.Resume == nil:
		return 0
	case left == 0:
		return time.Minute
	}
	return min(time.Minute, (left-s.stop)/2)
}
