package run

import (
	"fmt"
	"slices"
	"time"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
)

// An Action is what Decide tells its caller to do with a run.
type Action int

// The actions. Only Continue lets the caller start anything.
const (
	// Continue: submit the job, begin the next attempt, or replace the lost machines.
	Continue Action = iota + 1
	// AwaitPlatform: leave the run open, since the platform may start its job again.
	AwaitPlatform
	// End: the run ends with the outcome of its last attempt.
	End
	// Cancel: the run ends as cancelled.
	Cancel
	// AlreadyEnded: the run has a result or a final attempt, so only the clearing up is left.
	AlreadyEnded
)

// An Occasion is what makes a caller ask. It selects the rule that applies.
type Occasion int

// The occasions.
const (
	// Routine: nothing has gone wrong, so only a cancel or an end stops the run.
	Routine Occasion = iota
	// JobStarted: the platform has started the job, perhaps not for the first time.
	JobStarted
	// AttemptEnded: the last attempt in past has just ended, and its leader lives.
	AttemptEnded
	// LeaderLeft: the leader has returned, and has left the run without a result.
	LeaderLeft
	// MachinesLost: machines that only sortie can replace are gone.
	MachinesLost
)

// Facts are what a caller knows of a run besides its plan and its attempts.
type Facts struct {
	Occasion Occasion
	// Concluded is set if the run has a result, and Cancelled if the caller has seen its cancel mark.
	Concluded, Cancelled bool
	// HasTrials is set for a sweep that has started a trial.
	HasTrials bool

	// Unsaved names what the attempt failed to store.
	Unsaved []string
	// Evicted is set if the platform cut the attempt short, and may yet requeue the job.
	Evicted bool
	// NeverGathered is set if the platform did not bring up all of the attempt's machines in time.
	NeverGathered bool

	// StartsOver says how the attempts have been seen to repeat the first, if that is certain.
	StartsOver string

	// Lost lists the machines that are gone.
	Lost []LostMachine
	// Expired is set if the run has outlived the longest life that its machines may have.
	Expired bool
}

// A LostMachine is one that would have to be replaced for a run to go on.
type LostMachine struct {
	Spot bool
	// Replaced is how often it has been replaced already.
	Replaced int
	// Shortage is the error that has kept it from being replaced, for as long as ShortFor.
	Shortage error
	ShortFor time.Duration
}

// NotLoaded ends every message that says that a run's attempts start over.
const NotLoaded = "the script does not load its checkpoint"

// Facts returns those that the record holds.
func (r *Record) Facts(occasion Occasion) Facts {
	return Facts{
		Occasion:  occasion,
		Concluded: r.Result != nil,
		Cancelled: r.Cancelled,
		HasTrials: len(r.Trials) > 0,
	}
}

// Decide says whether a run goes on. It is pure, and is the twin of Fold, which says where a run stands.
// past holds the run's attempts, oldest first. An attempt with no outcome is one whose leader vanished.
//
// The reason is a clause for the user that says why the run does not go on. It is empty for Continue and
// AwaitPlatform, and for an End that the last outcome explains by itself. With MachinesLost the action is
// never AwaitPlatform, and the reason is empty only for Continue.
//
// A caller that has a record starts from record.Attempts and record.Facts(occasion):
//
//   - An agent that is about to submit a job, or has just done so, asks with Routine. If it has no record,
//     it sets Cancelled from IsCancelled and passes no attempts.
//   - A watcher, which includes an agent that keeps a run, asks with Routine after Fold. It sets Concluded if the
//     view is final or the run is gone, since Fold's verdict may not be stored yet. It frees the run's machines
//     only once Concluded is set: after a mere cancel or final attempt, a leader may still be writing.
//   - A leader asks with JobStarted when it starts. On End, the run's outcome is Interruption(past).With(reason).
//     It asks with Routine before each attempt, with a fresh Cancelled. It asks with AttemptEnded after each,
//     with that attempt's outcome last in past, and sets Unsaved, Evicted, NeverGathered and StartsOver.
//   - A sweep's worker asks with LeaderLeft about a trial that has no result, and passes only its last outcome.
//     Whether the sweep itself starts another trial is Record.WantsTrials.
//   - A fleet asks with MachinesLost, both for a status and before it replaces them, and sets Lost and Expired.
//     Replaced and Shortage can only turn Continue into End, so it may ask first without them to spare the reads.
func Decide(p *plan.Plan, past []Attempt, facts Facts) (Action, string) {
	if facts.Concluded || latest(past).IsFinal() {
		return AlreadyEnded, "the run is over"
	}
	if facts.Cancelled {
		return Cancel, "the run is over"
	}

	switch facts.Occasion {
	case JobStarted:
		return afterJobStart(p, past)
	case AttemptEnded:
		return afterAttempt(p, past, facts)
	case LeaderLeft:
		return afterLeaderLeft(p, past)
	case MachinesLost:
		return afterMachineLoss(p, past, facts)
	}
	return Continue, ""
}

// afterJobStart keeps a platform from restarting a job more often than its plan allows.
func afterJobStart(p *plan.Plan, past []Attempt) (Action, string) {
	// The leader that saw the program fail has counted that retry already.
	if len(past) == 0 || latest(past).failedByItself() {
		return Continue, ""
	}
	// With retries, sortie made the job requeueable for those alone. Without them, the site's own rule holds.
	nobodyAsked := p.Resume == nil && (p.Retries > 0 || !p.Target.Traits.Requeues)
	if nobodyAsked {
		return End, ""
	}
	if len(past) >= p.MaxAttempts() {
		return End, fmt.Sprintf("that was the last of %d attempts", p.MaxAttempts())
	}
	return Continue, ""
}

// afterAttempt applies `retries` to the program's own failures, and `resume` to interruptions.
func afterAttempt(p *plan.Plan, past []Attempt, facts Facts) (Action, string) {
	outcome := latest(past).Outcome()
	switch {
	case len(facts.Unsaved) > 0: // Going on would build on files that were lost.
		return End, "not all of its files and logs were saved: " + text.Some(facts.Unsaved, 3)
	case facts.StartsOver != "":
		return End, facts.StartsOver + ", so the run ends here"
	case facts.Evicted:
		return AwaitPlatform, ""
	case facts.NeverGathered: // Each further wait would be billed.
		return End, ""
	case latest(past).failedByItself():
		return afterOwnFailure(p, past)
	case p.Resume == nil || outcome == nil || !outcome.isInterruption():
		return End, ""
	case p.In != "":
		return End, "a run in a hold is not queued again, and `sortie rerun --resume` goes on from here"
	case len(past) >= p.Resume.MaxAttempts:
		return End, fmt.Sprintf("that was the last of %d attempts (resume.max_attempts)", p.Resume.MaxAttempts)
	}
	return Continue, ""
}

func afterOwnFailure(p *plan.Plan, past []Attempt) (Action, string) {
	if p.Retries == 0 {
		return End, ""
	}
	failures := 0
	for _, attempt := range past {
		if attempt.failedByItself() {
			failures++
		}
	}
	if failures > p.Retries {
		return End, "no retries are left"
	}
	return Continue, ""
}

// afterLeaderLeft ends a run that was cut off, if nothing will ever take it up again.
func afterLeaderLeft(p *plan.Plan, past []Attempt) (Action, string) {
	if latest(past).Outcome() == nil || p.MayRepeat() || p.Target.Traits.PlatformStartsNodes {
		return AwaitPlatform, ""
	}
	return End, ""
}

func afterMachineLoss(p *plan.Plan, past []Attempt, facts Facts) (Action, string) {
	// A sweep has other trials to run, unless its machines failed before any work and were not merely preempted.
	started := facts.HasTrials || slices.ContainsFunc(past, Attempt.hasStarted)
	preempted := slices.ContainsFunc(facts.Lost, func(m LostMachine) bool { return m.Spot })
	sweepGoesOn := p.Sweep != nil && (started || preempted)
	if p.Resume == nil && !sweepGoesOn {
		return End, "with `resume: true` it would be replaced"
	}
	if facts.Expired {
		return End, "the run's time is up"
	}

	for _, m := range facts.Lost {
		if m.Replaced+1 >= p.MaxAttempts() {
			return End, fmt.Sprintf("it has been replaced %s (resume.max_attempts)", text.Count(m.Replaced, "time"))
		}
		if m.Shortage != nil && m.ShortFor > p.QueueLimit() {
			return End, fmt.Sprintf("for %s, %v", units.Duration(p.QueueLimit()), m.Shortage)
		}
	}
	return Continue, ""
}

// Interruption returns how the last attempt ended, as a job that the platform has started again sees it.
func Interruption(past []Attempt) Outcome {
	outcome := latest(past).Outcome()
	if outcome == nil {
		return Imposed(ReasonNodeLost, "its node was lost")
	}
	// The leader took its TERM for a cancel, but a cancelled job would not be here again.
	if outcome.Reason == ReasonCancelled {
		return Imposed(ReasonPreempted, "it was preempted")
	}
	return *outcome
}
