package run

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
	// NeedsReplacing is set if the job has lost a machine that the platform will not replace unasked.
	NeedsReplacing bool
	// IsIncomplete is set if a submit has made only part of the job. Sending the request again makes the rest.
	IsIncomplete bool
}
