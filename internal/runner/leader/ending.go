package leader

import (
	"fmt"
	"syscall"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/link"
)

// An ending is what has settled an attempt. The first cause stands.
type ending struct {
	// outcome is nil until the attempt is settled.
	outcome   *run.Outcome
	settledAt time.Time
	// stop is the order that the nodes were given, and that a late one gets too.
	stop link.Message
	// evictedAt is when the leader learned of its own TERM, if it has had one.
	evictedAt time.Time
	// neverGathered is set if the cause is that the platform did not bring up every machine in time.
	neverGathered bool
	// wasForewarned is set if the platform has announced a preemption, which then takes the time limit's place.
	wasForewarned bool
}

func (a *attempt) isSettled() bool { return a.ending.outcome != nil }

// settle fixes the outcome, unless it already is, and stops the nodes.
func (a *attempt) settle(o run.Outcome) {
	a.settleWith(o, link.Message{Kind: link.Stop, Grace: link.StopGrace})
}

func (a *attempt) settleWith(o run.Outcome, stop link.Message) {
	if a.isSettled() {
		return
	}
	a.ending.outcome = &o
	a.ending.settledAt = time.Now()
	a.ending.stop = stop
	a.nodes.broadcast(stop)
	a.stopHost(o.Reason)
}

// evict acts on the leader's own TERM. A job that the user has not cancelled gets to save a checkpoint.
func (a *attempt) evict() {
	a.ending.evictedAt = time.Now()
	stop := link.Message{Kind: link.Stop, Grace: a.EvictionGrace, Checkpoint: !a.isCancelled()}
	a.settleWith(termOutcome(), stop)
}

func termOutcome() run.Outcome {
	return run.Imposed(run.ReasonCancelled, "its runner was sent TERM")
}

// A judgement is an attempt's outcome, once the platform has had its say.
type judgement struct {
	outcome run.Outcome
	// platformDecides is set if the platform cut the attempt short, and may yet requeue the job.
	platformDecides bool
	// dismissed is set if it has also said that it will not.
	dismissed bool
}

// judge returns the attempt's outcome, now that its nodes have left and all that bears on it is known.
func (a *attempt) judge() judgement {
	outcome := *a.ending.outcome
	evicted := a.wasEvicted()
	if evicted && a.isCancelled() {
		return judgement{outcome: a.cancellation()}
	}

	var verdict run.Reason
	if evicted || looksKilled(outcome) {
		verdict = a.Allocation.Verdict(a.ctx)
	}
	switch {
	case verdict == run.ReasonOutOfMemory:
		oom := run.Imposed(verdict, "killed for using more memory than it asked for")
		oom.Cause = outcome.Cause
		return judgement{outcome: oom}
	case evicted && a.Plan.In != "":
		return judgement{outcome: run.HoldEnded(verdict)}
	case evicted && verdict == run.ReasonPreempted && a.checkpoint.mayBeUnderWay() && !a.ending.wasForewarned:
		// The job has answered the resume signal by asking the scheduler itself for a requeue.
		return judgement{outcome: timeLimitOutcome(a.Plan), platformDecides: true}
	case evicted && a.Plan.Target.Traits.MayEvict:
		return judgement{
			outcome:         stoppedByPlatform(verdict),
			platformDecides: true,
			dismissed:       verdict == run.ReasonCancelled || verdict == run.ReasonTimeLimit,
		}
	case evicted:
		return judgement{outcome: termOutcome()}
	case verdict == run.ReasonPreempted, a.ending.wasForewarned && outcome.Reason == run.ReasonTimeLimit:
		return judgement{outcome: stoppedByPlatform(run.ReasonPreempted)}
	}

	if stopped := a.processes.stopped; stopped > 0 && outcome.Reason == run.ReasonExited && outcome.ExitCode != 0 {
		outcome.Message += fmt.Sprintf("; %s stopped as a consequence", text.Count(stopped, "other process"))
	}
	return judgement{outcome: outcome}
}

// A platform signals a job's processes one after another, so the leader's own
// TERM may come a little after the exits that it explains.
const (
	lagAfterFailure = 2 * time.Second
	lagAfterSuccess = 100 * time.Millisecond
)

// wasEvicted reports whether the leader's own TERM explains the outcome. If one may be on its way, it waits for that.
func (a *attempt) wasEvicted() bool {
	e := a.ending
	if e.evictedAt.IsZero() && looksKilled(*e.outcome) && a.Plan.Target.Traits.MayEvict {
		if backoff.Sleep(a.evicted, time.Until(e.settledAt.Add(lagAfterFailure))) != nil {
			return true
		}
	}
	if a.evicted.Err() == nil {
		return false
	}

	if e.evictedAt.IsZero() { // It came after the last node had left.
		e.evictedAt = time.Now()
	}
	lag := lagAfterFailure
	if e.outcome.ExitCode == 0 {
		lag = lagAfterSuccess
	}
	return e.evictedAt.Sub(e.settledAt) < lag
}

// looksKilled reports whether an outcome may be the platform's doing.
func looksKilled(o run.Outcome) bool {
	if o.Reason == run.ReasonNodeLost || o.Reason == run.ReasonPreempted {
		return true
	}
	signal := process.Exit{Code: o.ExitCode}.Signal()
	return signal == syscall.SIGTERM || signal == syscall.SIGKILL
}

// stoppedByPlatform returns the outcome for the platform's verdict, which is empty if it gave none.
func stoppedByPlatform(verdict run.Reason) run.Outcome {
	if verdict == "" {
		return termOutcome()
	}
	return run.Imposed(verdict, "stopped by the scheduler (%s)", verdict)
}
