package run

import (
	"slices"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/plan"
)

// A Summary is a run as `ls` shows it. Its JSON is a public format.
type Summary struct {
	ID       string     `json:"id"`
	Name     string     `json:"name"`
	Target   string     `json:"target"`
	State    State      `json:"state"`
	Reason   Reason     `json:"reason"`
	ExitCode *int       `json:"exit_code"`
	Attempt  int        `json:"attempt"`
	Snapshot string     `json:"snapshot"`
	NativeID string     `json:"native_id"`
	Created  time.Time  `json:"created"`
	Started  *time.Time `json:"started"`
	Ended    *time.Time `json:"ended"`
	// Message says why the run waits, or how it ended.
	Message string `json:"message"`
	// MaxTrials is set for a sweep.
	MaxTrials int `json:"max_trials,omitempty"`
}

// A View is a run as `status` shows it. Its JSON is a public format.
type View struct {
	Summary
	Command   string `json:"command"`
	GitCommit string `json:"git_commit,omitempty"`
	// GitDirty says whether the project had uncommitted changes, if git was there to tell.
	GitDirty *bool  `json:"git_dirty,omitempty"`
	RerunOf  string `json:"rerun_of,omitempty"`
	// In is the id of the hold that the run is a guest of.
	In string `json:"in,omitempty"`
	// MadeFrom lists the runs that it builds on, and BlockedBy is the one that has kept it from starting.
	MadeFrom  []EarlierView `json:"made_from,omitempty"`
	BlockedBy *Blocker      `json:"blocked_by,omitempty"`
	// NeedsClient is set while it waits, if it starts only while `sortie wait` runs.
	NeedsClient bool `json:"needs_wait,omitempty"`
	// Console is the address of the platform's own page for the job.
	Console  string        `json:"console,omitempty"`
	Cause    *plan.Process `json:"cause,omitempty"`
	Timeline []Step        `json:"timeline"`
	Roles    []RoleView    `json:"roles"`
	Warnings []string      `json:"warnings,omitempty"`
	Sweep    *plan.Sweep   `json:"sweep,omitempty"`
	// Trials has those of a sweep, best first.
	Trials []TrialView `json:"trials,omitempty"`
	// Stall is set if the latest attempt makes no progress, or made none when it ended.
	Stall *Stall `json:"stall,omitempty"`
	// LastLines ends the log that explains a failed run.
	LastLines []string `json:"last_lines,omitempty"`
}

// HasReached reports whether the first node has begun a step in the latest attempt.
func (v View) HasReached(step string) bool {
	return slices.ContainsFunc(v.Timeline, func(s Step) bool { return s.Attempt == v.Attempt && s.Name == step })
}

// A Step is a row of the timeline.
type Step struct {
	Attempt int        `json:"attempt"`
	Name    string     `json:"name"`
	Detail  string     `json:"detail,omitempty"`
	Started time.Time  `json:"started"`
	Ended   *time.Time `json:"ended"`
}

// The timeline's rows that are not steps of a node.
const (
	StepSubmitted = "submitted"
	StepPrepare   = "prepare"
	StepWait      = "wait"
	StepQueued    = "queued"
	StepEnded     = "ended"
)

// A RoleView counts a role's processes in the latest attempt.
type RoleView struct {
	Name      string `json:"name"`
	Primary   bool   `json:"primary"`
	Nodes     int    `json:"num_nodes"`
	Processes int    `json:"processes"`
	Running   int    `json:"running"`
	Succeeded int    `json:"succeeded"`
	Failed    int    `json:"failed"`
	// Stopped counts those that ended as a consequence of the attempt's end.
	Stopped  int      `json:"stopped"`
	Restarts int      `json:"restarts"`
	Hosts    []string `json:"hosts"`
	// Arrived counts the nodes that have reported.
	Arrived int    `json:"arrived"`
	Asked   Asked  `json:"asked"`
	Peak    *Usage `json:"peak,omitempty"`
}

// Summarize returns the summary of a run that is yet to be submitted.
func Summarize(p *plan.Plan) Summary {
	s := Summary{
		ID:       p.ID,
		Name:     p.Name,
		Target:   p.Target.Name,
		State:    Preparing,
		Attempt:  1,
		Snapshot: p.Snapshot.ID,
		Created:  p.Created,
	}
	if p.Sweep != nil {
		s.MaxTrials = p.Sweep.Trials
	}
	return s
}

// SetNative takes a backend's id for the job, less the cluster's name that may follow it.
func (s *Summary) SetNative(native string) { s.NativeID, _, _ = strings.Cut(native, ";") }

// Conclude sets the fields of a run that has ended.
func (s *Summary) Conclude(r Result) {
	s.Reason = r.Reason
	s.ExitCode = &r.ExitCode
	s.Message = r.Message
	s.Ended = &r.Time

	switch {
	case r.Reason == "":
		s.State = Lost
		s.Reason = ReasonNodeLost
	case r.Reason == ReasonCancelled:
		s.State = Cancelled
	case r.Reason == ReasonExited && r.ExitCode == 0:
		s.State = Succeeded
	default:
		s.State = Failed
	}
}
