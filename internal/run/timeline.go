package run

import (
	"cmp"
	"time"
)

// steps is a timeline that is being built. It has a row from the first call of begin.
type steps []Step

func (s steps) last() *Step { return &s[len(s)-1] }

// begin adds a row, which ends the one before.
func (s *steps) begin(attempt int, name, detail string, at time.Time) {
	s.finish(at)
	*s = append(*s, Step{Attempt: attempt, Name: name, Detail: detail, Started: at})
}

// finish ends the last row, unless it has ended.
func (s steps) finish(at time.Time) {
	if len(s) > 0 && s.last().Ended == nil {
		s.last().Ended = &at
	}
}

// timeline follows node 0, since every node takes the same kind of steps.
func timeline(r *Record, summary Summary) []Step {
	s := stepsBeforeStart(r, summary.State)
	for number := 1; number <= len(r.Attempts); number++ {
		s.addAttempt(r, number, summary.State)
	}
	if last := s.last(); summary.State == Queued && last.Name == StepQueued {
		last.Detail = cmp.Or(summary.Message, last.Detail)
	}
	if summary.Ended != nil {
		s.finish(*summary.Ended)
	}
	return s
}

// stepsBeforeStart returns the rows of the submit and the queue. A trial has no queue of its own.
func stepsBeforeStart(r *Record, state State) steps {
	var s steps
	if r.Plan.IsTrial() {
		s.begin(1, StepSubmitted, "", r.Plan.Created)
		return s
	}
	submitted := r.Plan.Created
	if r.Intent != nil {
		submitted = r.Intent.Time
	}
	s.begin(1, StepSubmitted, "", submitted)

	switch {
	case r.Plan.Waits():
		s.begin(1, StepWait, "for "+describeRuns(r.Plan.After), submitted)
		if r.Receipt != nil {
			s.begin(1, StepQueued, r.Waited, r.Receipt.Time)
		}
	case r.Plan.BuildsAhead():
		s.begin(1, StepPrepare, "", submitted)
		if r.Receipt != nil {
			s.begin(1, StepQueued, r.Waited, r.Receipt.Time)
		}
	case state != Preparing:
		s.begin(1, StepQueued, r.Waited, submitted)
	}
	return s
}

func (s *steps) addAttempt(r *Record, number int, state State) {
	isFollowed := number < len(r.Attempts) || state == Queued
	for _, e := range r.Attempts[number-1] {
		switch {
		case e.Kind == Waiting:
			// Where the platform starts the nodes, its own reason for the wait says more than the leader's.
			last := s.last()
			if !r.Plan.Target.Traits.PlatformStartsNodes || last.Name == StepQueued && last.Detail == "" {
				last.Detail = e.Text
			}
		case e.Kind == Stepped && e.Node == 0:
			s.begin(number, e.Text, "", e.Time)
		case e.Kind == Ended && e.Final:
			s.finish(e.Time)
		case e.Kind == Ended && e.Outcome != nil:
			s.finish(e.Time)
			if isFollowed {
				s.begin(number, StepEnded, e.Outcome.Message, e.Time)
				s.begin(number+1, StepQueued, "", e.Time)
			}
		}
	}
}
