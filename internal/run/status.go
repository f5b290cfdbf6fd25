package run

import (
	"encoding/json"
	"time"
)

// A Key names a native job.
type Key struct {
	Run string `json:"run"`
	// Native is the platform's id for it, once that is known.
	Native string `json:"native,omitempty"`
}

// A Receipt is the platform's answer to a request.
type Receipt struct {
	Native  string   `json:"native"`
	Notices []string `json:"notices,omitempty"`
	// Time is when it was recorded.
	Time time.Time `json:"time,omitzero"`
}

// Phase is where a native job stands.
type Phase int

// The phases. The zero value stands for "could not ask".
const (
	PhaseUnknown Phase = iota
	PhaseQueued
	PhaseRunning
	PhaseEnded
	PhaseAbsent
)

// Status is what a platform says of a job.
type Status struct {
	Phase  Phase
	Native string
	// Detail says why the job waits, or how it ended.
	Detail string
	// Warning says what is amiss with a job that has not ended.
	Warning string
	// Reason is set if the platform itself ended the job.
	Reason Reason
	// Requeues counts the times that the job has gone back to the queue.
	Requeues int
}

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
)

// MarshalJSON writes null for a run that has no reason yet.
func (r Reason) MarshalJSON() ([]byte, error) {
	if r == "" {
		return []byte("null"), nil
	}
	return json.Marshal(string(r))
}
