package run

import (
	"bytes"
	"encoding/json"
	"time"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
)

// EventKind says which fields of an Event matter. Readers skip kinds that they do not know.
type EventKind string

// The kinds of event.
const (
	// Waiting: the leader waits for what Text names.
	Waiting EventKind = "waiting"
	// Started: the attempt began, after Requeues requeues.
	Started EventKind = "started"
	// Arrived: Node met the leader from the host named by Text.
	Arrived EventKind = "arrived"
	// Stepped: Node began the step named by Text, which ends its previous one.
	Stepped EventKind = "step"
	// Restarted: Process exited with Code and will be started again.
	Restarted EventKind = "restarted"
	// Exited: Process exited with Code, of its own accord.
	// In format 1, its files stay where Text says if Node is killed.
	Exited EventKind = "exited"
	// Stopped: Process exited with Code after the attempt's outcome was settled.
	Stopped EventKind = "stopped"
	// Noted: Text is a warning for the user.
	Noted EventKind = "note"
	// Used: Node has so far used at most Usage.
	Used EventKind = "usage"
	// Stalled: no process has made progress for as long as Quiet, and Text says where they are.
	Stalled EventKind = "stalled"
	// Progressed: the stall is over.
	Progressed EventKind = "progressed"
	// Ended: the attempt is over and its files are stored.
	Ended EventKind = "ended"
)

// The steps of an attempt. Setup steps lie between the first two, and the last is only for a bucket.
const (
	StepUnpack = "unpack"
	StepRun    = "run"
	StepSave   = "save"
)

// An Event is a line of an attempt's events journal. Its place there gives its
// order; its time is only for display.
type Event struct {
	Kind     EventKind     `json:"kind"`
	Time     time.Time     `json:"time"`
	Node     int           `json:"node,omitempty"`
	Process  *plan.Process `json:"process,omitempty"`
	Code     int           `json:"code,omitempty"`
	Text     string        `json:"text,omitempty"`
	Requeues int           `json:"requeues,omitempty"`
	Outcome  *Outcome      `json:"outcome,omitempty"`
	Usage    *Usage        `json:"usage,omitempty"`
	Quiet    time.Duration `json:"quiet_ns,omitempty"`
	// Final is set on the Ended event that also ends the run.
	Final bool `json:"final,omitempty"`
}

// parseEvents returns the events in the whole lines of data, and the length of those lines.
func parseEvents(data []byte) (events []Event, used int) {
	used = bytes.LastIndexByte(data, '\n') + 1
	for line := range bytes.Lines(data[:used]) {
		var e Event
		if json.Unmarshal(line, &e) == nil { // A crash can leave a torn line.
			events = append(events, e)
		}
	}
	return events, used
}

// An Attempt is the events of one attempt.
type Attempt []Event

// Last returns the attempt's last event of a kind, or nil.
func (a Attempt) Last(kind EventKind) *Event {
	for i := len(a) - 1; i >= 0; i-- {
		if a[i].Kind == kind {
			return &a[i]
		}
	}
	return nil
}

// remains warns of where finished work may be left, for an attempt of format 1 whose leader did not live to say.
func (a Attempt) remains() []string {
	if a.Last(Ended) != nil {
		return nil
	}
	hosts := map[int]string{}
	named := map[int]bool{}
	var places []string
	for _, e := range a {
		if e.Kind == Arrived {
			hosts[e.Node] = e.Text
		}
		if (e.Kind == Exited || e.Kind == Stopped) && e.Text != "" && !named[e.Node] {
			named[e.Node] = true
			places = append(places, e.Text+" on "+hosts[e.Node])
		}
	}
	if places == nil {
		return nil
	}
	return []string{"the runner died after a process had finished; anything unsaved is left in " + text.Some(places, 5)}
}

// IsFinal reports whether the attempt has ended, and the run with it.
func (a Attempt) IsFinal() bool {
	end := a.Last(Ended)
	return end != nil && end.Final && end.Outcome != nil
}

// Outcome returns how the attempt ended, or nil if it has not said.
func (a Attempt) Outcome() *Outcome {
	if end := a.Last(Ended); end != nil {
		return end.Outcome
	}
	return nil
}

func (a Attempt) failedByItself() bool {
	outcome := a.Outcome()
	return outcome != nil && outcome.IsOwnFailure()
}

func (a Attempt) hasStarted() bool { return a.Last(Started) != nil }

// latest returns the last of the attempts, or nil if there are none.
func latest(attempts []Attempt) Attempt {
	if len(attempts) == 0 {
		return nil
	}
	return attempts[len(attempts)-1]
}
