package run

import (
	"cmp"
	"time"
)

// SubmitPatience is how long a submit may be in flight before its absence from
// the scheduler means that it never arrived.
const SubmitPatience = 5 * time.Minute

// Fold says where a run stands. It is pure. status must have been asked for
// before the record was read, or the end of a run could pass for its loss. now is by the submitter's clock.
//
// If the platform has ended a run that has no result, Fold also returns the
// result to record, since schedulers forget.
func Fold(r *Record, status Status, now time.Time) (View, *Result) {
	v := View{
		Summary: Summarize(r.Plan), Command: r.Plan.Roles[0].Command.String(),
		GitCommit: r.Plan.GitCommit, RerunOf: r.Plan.RerunOf, Sweep: r.Plan.Sweep,
	}
	v.Attempt = max(1, len(r.Attempts))
	v.SetNative(cmp.Or(r.Key().Native, status.Native))
	if len(r.Trials) > 0 {
		return foldSweep(r, v, status, now)
	}
	for _, attempt := range r.Attempts {
		for _, e := range attempt {
			if e.Kind == Started && v.Started == nil {
				v.Started = &e.Time
			} else if e.Kind == Noted {
				v.Warnings = append(v.Warnings, e.Text)
			}
		}
	}

	result, unrecorded := r.Result, (*Result)(nil)
	if result == nil && isOver(r, status, now) {
		result = verdict(r, status, now)
		unrecorded = result
	}
	if result != nil {
		v.Conclude(*result)
		v.Cause = result.Cause
	} else {
		v.State, v.Message = liveState(r, status)
		v.Message = cmp.Or(status.Warning, v.Message)
	}
	for i, attempt := range r.Attempts {
		if result != nil || i+1 < len(r.Attempts) {
			v.Warnings = append(v.Warnings, attempt.remains()...)
		}
	}
	v.Timeline, v.Roles = timeline(r, v.Summary), roles(r, v.State)
	return v, unrecorded
}

func isOver(r *Record, status Status, now time.Time) bool {
	if status.Phase == PhaseAbsent && r.Key().Native == "" && !r.Cancelled {
		since := r.Plan.Created
		if r.Intent != nil {
			since = r.Intent.Time
		}
		return now.Sub(since) > SubmitPatience
	}
	return status.Phase == PhaseEnded || status.Phase == PhaseAbsent
}

func liveState(r *Record, status Status) (State, string) {
	attempt := r.Current()
	started, ended := attempt.Last(Started), attempt.Last(Ended)
	// A status from before the attempt began has not counted more requeues than it.
	requeued := started != nil && status.Phase == PhaseQueued && status.Requeues > started.Requeues
	switch {
	case started != nil && !requeued && (ended == nil || ended.Final || !r.Plan.MayRepeat()):
		return Running, ""
	case status.Phase == PhaseQueued && (started == nil || requeued):
		return Queued, status.Detail
	case started == nil && attempt.Last(Waiting) != nil:
		return Queued, attempt.Last(Waiting).Text
	case started != nil, r.Key().Native != "", status.Phase == PhaseRunning:
		return Queued, ""
	}
	return Preparing, ""
}

// verdict explains a run whose job is gone and whose runner left no result.
func verdict(r *Record, status Status, now time.Time) *Result {
	attempt := r.Current()
	ended := attempt.Last(Ended)
	if ended != nil {
		now = ended.Time
	}
	var outcome Outcome
	switch said := attempt.Outcome(); {
	case said != nil && ended.Final:
		outcome = *said
	case r.Cancelled:
		outcome = Imposed(ReasonCancelled, "cancelled")
	case status.Reason != "":
		outcome = Imposed(status.Reason, "%s", status.Detail)
	case said != nil:
		outcome = *said
	case r.Key().Native == "" && status.Phase == PhaseAbsent:
		outcome = Imposed("", "the submit was interrupted, and the job was never queued")
	case status.Phase == PhaseAbsent:
		outcome = Imposed("", "%s", cmp.Or(status.Detail, "the job is gone and left no result"))
	case len(r.Attempts) == 0:
		outcome = Imposed(ReasonSetupFailed, "the runner never started: %s", status.Detail)
	default:
		outcome = Imposed(ReasonNodeLost, "the runner died: %s", status.Detail)
	}
	return &Result{outcome, now}
}
