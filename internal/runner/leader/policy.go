package leader

import (
	"fmt"
	"time"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
)

// isOwnFailure reports whether the program itself failed, which is what `retries` is for.
func isOwnFailure(o *run.Outcome) bool {
	return o != nil && (o.Reason == run.ReasonExited && o.ExitCode != 0 || o.Reason == run.ReasonOutOfMemory)
}

// goesOn decides whether another attempt follows one that ended with o, after
// those in past. If it gives up on a run that might have gone on, it says why.
func goesOn(p *plan.Plan, past []*run.Outcome, o run.Outcome) (again bool, gaveUp string) {
	switch {
	case isOwnFailure(&o):
		failures := 1
		for _, earlier := range past {
			if isOwnFailure(earlier) {
				failures++
			}
		}
		if failures > p.Retries && p.Retries > 0 {
			return false, "no retries are left"
		}
		return failures <= p.Retries, ""
	case p.Resume == nil, o.Reason != run.ReasonTimeLimit && o.Reason != run.ReasonPreempted && o.Reason != run.ReasonNodeLost:
		return false, ""
	case len(past)+1 >= p.Resume.MaxAttempts:
		return false, fmt.Sprintf("that was the last of %d attempts (resume.max_attempts)", p.Resume.MaxAttempts)
	}
	return true, ""
}

// refusal returns the outcome of a run that the platform has restarted but that
// must not go on. A nil outcome in past is an attempt that vanished.
func refusal(p *plan.Plan, past []*run.Outcome) *run.Outcome {
	if len(past) == 0 || isOwnFailure(past[len(past)-1]) {
		return nil
	}
	last := run.Imposed(run.ReasonNodeLost, "its node was lost")
	if o := past[len(past)-1]; o != nil {
		last = *o
	}
	if last.Reason == run.ReasonCancelled { // what TERM was taken for, but here the job is again
		last = run.Imposed(run.ReasonPreempted, "it was preempted")
	}
	switch {
	case p.Resume == nil && (p.Retries > 0 || !p.Target.Traits.Requeues): // nobody has asked for this restart
		return &last
	case len(past) >= p.MaxAttempts():
		last.Message += fmt.Sprintf("; that was the last of %d attempts", p.MaxAttempts())
		return &last
	}
	return nil
}

// A schedule says how long after its start an attempt is warned, and stopped. Zero is never.
type schedule struct{ warn, stop time.Duration }

// scheduleFor fits an attempt into its own limit, and into what the platform has left for it (0 if no end).
func scheduleFor(p *plan.Plan, left time.Duration) (s schedule) {
	// Slurm enforces whole minutes itself, and an administrator may yet extend them.
	if step := p.Target.Traits.TimeStep; step == 0 || p.Time%step != 0 {
		s.stop = p.TimeLimit()
	}
	if left > 0 {
		toSave := min(max(left/20, 10*time.Second), 3*time.Minute, left/2)
		if p.Target.Traits.DiskDiesWithRun {
			toSave = min(plan.SaveTime, left/2)
		}
		if s.stop == 0 || left-toSave < s.stop {
			s.stop = left - toSave
		}
	}
	if p.Resume != nil && p.Resume.Signal != "" && s.stop > 0 {
		grace := p.Resume.Grace
		if grace == 0 {
			grace = min(2*time.Minute, s.stop/4)
		}
		s.warn = max(s.stop-grace, s.stop/10)
	}
	return s
}

// finishTime is how long past its stop an attempt may go on writing a file. The next attempt would start from half of it.
func finishTime(p *plan.Plan, s schedule, left time.Duration) time.Duration {
	switch {
	case p.Resume == nil:
		return 0
	case left == 0:
		return time.Minute
	}
	return min(time.Minute, (left-s.stop)/2)
}
