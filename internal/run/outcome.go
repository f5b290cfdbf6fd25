package run

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/sortie/sortie/internal/plan"
)

// State is where a run stands. The list is closed, and public.
type State string

// The states.
const (
	Preparing State = "preparing"
	Queued    State = "queued"
	Running   State = "running"
	Succeeded State = "succeeded"
	Failed    State = "failed"
	Cancelled State = "cancelled"
	Lost      State = "lost"
)

// States lists them in order.
var States = []State{Preparing, Queued, Running, Succeeded, Failed, Cancelled, Lost}

// Final reports whether a run in this state has ended.
func (s State) Final() bool { return s == Succeeded || s == Failed || s == Cancelled || s == Lost }

// Reason is why an attempt ended. The list is closed, and public.
type Reason string

// The reasons.
const (
	ReasonExited      Reason = "exited"
	ReasonSetupFailed Reason = "setup-failed"
	ReasonTimeLimit   Reason = "time-limit"
	ReasonOutOfMemory Reason = "out-of-memory"
	ReasonPreempted   Reason = "preempted"
	ReasonNodeLost    Reason = "node-lost"
	ReasonCancelled   Reason = "cancelled"
	ReasonStalled     Reason = "stalled"
)

// MarshalJSON writes null for a run that has no reason yet.
func (r Reason) MarshalJSON() ([]byte, error) {
	if r == "" {
		return []byte("null"), nil
	}
	return json.Marshal(string(r))
}

// The exit codes of endings that are not the job's own.
const (
	ExitTimeLimit = 124
	ExitSortie    = 125
	ExitCancelled = 130
	ExitKilled    = 137
)

// An Outcome is how an attempt, or a run, ended.
type Outcome struct {
	// Reason is empty if the runner vanished and nobody knows why.
	Reason   Reason `json:"reason"`
	ExitCode int    `json:"exit_code"`
	Message  string `json:"message,omitempty"`
	// Cause is the process that failed first, whose log explains the outcome.
	Cause *plan.Process `json:"cause,omitempty"`
	// BlockedBy is set if the run never started because of an earlier one.
	BlockedBy *Blocker `json:"blocked_by,omitempty"`
}

// Imposed returns the outcome of an ending that came from outside the job.
func Imposed(reason Reason, format string, args ...any) Outcome {
	code := ExitSortie
	switch reason {
	case ReasonTimeLimit, ReasonStalled:
		code = ExitTimeLimit
	case ReasonCancelled:
		code = ExitCancelled
	case ReasonOutOfMemory:
		code = ExitKilled
	}
	return Outcome{Reason: reason, ExitCode: code, Message: fmt.Sprintf(format, args...)}
}

// A Result is the end of a run.
type Result struct {
	Outcome
	Time time.Time `json:"time"`
}

// With returns the outcome with a clause, such as Decide's reason, added to its message.
func (o Outcome) With(clause string) Outcome {
	if o.Message != "" && clause != "" {
		o.Message += "; "
	}
	o.Message += clause
	return o
}

// IsOwnFailure reports whether the program itself failed, which is what `retries` is for.
func (o Outcome) IsOwnFailure() bool {
	return o.Reason == ReasonExited && o.ExitCode != 0 || o.Reason == ReasonOutOfMemory || o.Reason == ReasonStalled
}

// isInterruption reports whether the attempt was cut short from outside, which is what `resume` is for.
func (o Outcome) isInterruption() bool {
	return o.Reason == ReasonTimeLimit || o.Reason == ReasonPreempted || o.Reason == ReasonNodeLost
}
