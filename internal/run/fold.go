package run

import (
	"cmp"
	"time"
)

// SubmitTimeout is how long a submit may be in flight before its absence from
// the scheduler means that it never arrived.
const SubmitTimeout = 5 * time.Minute

// Fold says where a run stands. It is pure. status must have been asked for before the record
// was read, or the end of a run could pass for its loss. now is by the submitter's clock.
//
// If the platform has ended a run that has no result, Fold also returns the
// result to record, since schedulers forget.
func Fold(r *Record, status Status, now time.Time) (View, *Result) {
	v := View{
		Summary:   Summarize(r.Plan),
		Command:   r.Plan.Roles[0].Command.String(),
		GitCommit: r.Plan.GitCommit,
		GitDirty:  r.Plan.GitDirty,
		RerunOf:   r.Plan.RerunOf,
		In:        r.Plan.In,
		Sweep:     r.Plan.Sweep,
	}
	if r.Plan.Hold != nil { // Its plan's command is only a stand-in.
		v.Command = "sortie hold"
	}
	v.Attempt = max(1, len(r.Attempts))
	v.SetNative(cmp.Or(r.Key().Native, status.Native))
	v.MadeFrom = earlierViews(r)
	if len(r.Trials) > 0 {
		return foldSweep(r, v, status, now)
	}

	var unrecorded *Result
	if r.Result == nil && jobIsOver(r, status, now) {
		unrecorded = verdict(r, status, now)
	}
	if result := cmp.Or(r.Result, unrecorded); result != nil {
		v.Conclude(*result)
		v.Cause = result.Cause
		v.BlockedBy = result.BlockedBy
	} else {
		v.State, v.Message = liveState(r, status)
		v.Message = cmp.Or(status.Warning, v.Message)
		v.NeedsClient = r.Plan.NeedsClient && r.IsWaiting() && !r.Cancelled
	}

	v.addStall(r.Current(), now)
	v.Started = firstStart(r)
	v.Warnings = warnings(r, v.State)
	v.Timeline = timeline(r, v.Summary)
	v.Roles = roleViews(r, v.State)
	return v, unrecorded
}

// firstStart returns when the run's first attempt began, or nil.
func firstStart(r *Record) *time.Time {
	for _, attempt := range r.Attempts {
		for _, e := range attempt {
			if e.Kind == Started {
				return &e.Time
			}
		}
	}
	return nil
}

// warnings returns the runner's notes, and then what attempts that are over may have left behind.
func warnings(r *Record, state State) []string {
	var all []string
	for _, attempt := range r.Attempts {
		for _, e := range attempt {
			if e.Kind == Noted {
				all = append(all, e.Text)
			}
		}
	}
	for i, attempt := range r.Attempts {
		if state.Final() || i+1 < len(r.Attempts) {
			all = append(all, attempt.remains()...)
		}
	}
	return all
}

// jobIsOver reports whether the platform has ended the run's job, or will never get it.
func jobIsOver(r *Record, status Status, now time.Time) bool {
	mayBeInFlight := status.Phase == PhaseAbsent && r.Key().Native == "" && !r.Cancelled
	if !mayBeInFlight {
		return status.Phase == PhaseEnded || status.Phase == PhaseAbsent
	}
	if r.IsDeferred { // It may wait for any time.
		return false
	}
	since := r.Plan.Created
	if r.Intent != nil {
		since = r.Intent.Time
	}
	return now.Sub(since) > SubmitTimeout
}

// liveState returns the state of a run that has not ended, and why it waits.
func liveState(r *Record, status Status) (State, string) {
	attempt := r.Current()
	if started := attempt.Last(Started); started != nil {
		// A status from before the attempt began has not counted more requeues than it.
		if status.Phase == PhaseQueued && status.Requeues > started.Requeues {
			return Queued, status.Detail
		}
		if ended := attempt.Last(Ended); ended != nil && !ended.Final && r.Plan.MayRepeat() {
			return Queued, ""
		}
		return Running, ""
	}

	if status.Phase == PhaseQueued {
		return Queued, status.Detail
	}
	if waiting := attempt.Last(Waiting); waiting != nil {
		return Queued, waiting.Text
	}
	if r.Key().Native != "" || status.Phase == PhaseRunning {
		return Queued, ""
	}
	if r.IsWaiting() {
		return Queued, describeWait(r)
	}
	return Preparing, ""
}

// verdict returns the result of a run whose job is gone and whose runner left none.
func verdict(r *Record, status Status, now time.Time) *Result {
	result := &Result{Outcome: explainEnd(r, status), Time: now}
	if ended := r.Current().Last(Ended); ended != nil {
		result.Time = ended.Time
	}
	return result
}

// explainEnd takes the best word that there is on how such a run ended.
func explainEnd(r *Record, status Status) Outcome {
	said := r.Current().Outcome()
	switch {
	case r.Current().IsFinal():
		return *said
	case r.Cancelled:
		return Imposed(ReasonCancelled, "cancelled")
	case status.Reason != "":
		return Imposed(status.Reason, "%s", status.Detail)
	case said != nil:
		return *said
	case r.Key().Native == "" && status.Phase == PhaseAbsent:
		return Imposed("", "the submit was interrupted, and the job was never queued")
	case status.Phase == PhaseAbsent:
		return Imposed("", "%s", cmp.Or(status.Detail, "the job is gone and left no result"))
	case len(r.Attempts) == 0:
		return Imposed(ReasonSetupFailed, "the runner never started: %s", status.Detail)
	}
	return Imposed(ReasonNodeLost, "the runner died: %s", status.Detail)
}

// foldSweep is the rest of Fold for a sweep that has started a trial. One trial's verdict is not the sweep's.
func foldSweep(r *Record, v View, status Status, now time.Time) (View, *Result) {
	var unrecorded *Result
	if r.Result == nil && (status.Phase >= PhaseEnded || !r.HasWorkLeft()) {
		unrecorded = &Result{Outcome: explainSweepEnd(r, status), Time: now}
	}
	if result := cmp.Or(r.Result, unrecorded); result != nil {
		v.Conclude(*result)
	} else {
		v.State = Running
		v.Message = r.tally(Running)
		if warning := r.missingMetric(); warning != "" {
			v.Warnings = append(v.Warnings, warning)
		}
	}

	v.Started = &r.Trials[0].Started
	v.Roles = roleViews(r, v.State)
	v.Trials = r.trialViews(v.State)
	v.Timeline = timeline(r, v.Summary)
	v.Timeline[len(v.Timeline)-1].Ended = v.Started
	v.Timeline = append(v.Timeline, Step{Attempt: 1, Name: "trials", Started: *v.Started, Ended: v.Ended})
	return v, unrecorded
}

// explainSweepEnd returns the outcome of a sweep whose workers have left no result.
func explainSweepEnd(r *Record, status Status) Outcome {
	ended := *r
	if status.Reason == ReasonCancelled && r.HasWorkLeft() {
		ended.Cancelled = true
	}
	outcome := ended.SweepOutcome()
	if ended.WantsTrials() {
		why := cmp.Or(status.Detail, "its job is gone")
		return Imposed(status.Reason, "%s; the rest never started: %s", outcome.Message, why)
	}
	return outcome
}
