// Package link is the connection between a run's leader and each of its nodes.
package link

import (
	"time"

	"github.com/sortie/sortie/internal/run"
)

// Kind says what a message means. An attempt goes:
//
//	node:    Hello          Ready         Booted          ...         Done
//	leader:        Roster          Boot          Start    Warn  Stop
//
// Where the store is a bucket, each save between Start and Stop goes:
//
//	node:    Due        Saved
//	leader:      Save          Committed
type Kind int

// The kinds of message.
const (
	ping Kind = iota
	// Hello: Node has arrived, as Member.
	Hello
	// Roster: all have arrived, and are listed in Members.
	// The node may set up; with a bucket, from the files that Text names.
	Roster
	// Ready: the node has unpacked and run its setup.
	Ready
	// Boot: start the services, and whatever the framework needs.
	Boot
	// Booted: those are up.
	Booted
	// Start: start the processes.
	Start
	// Happened: Event is for the journal.
	Happened
	// Failed: the node cannot go on, because of Outcome.
	Failed
	// Warn: the time limit is near; send the resume signal.
	Warn
	// Warned: Count processes were sent it.
	Warned
	// Paused: a program has exited after that signal, and the later lines of its script wait.
	Paused
	// Finished: the job says that its work is done. The leader passes it on, and the scripts that wait go on.
	Finished
	// Requeued: the job has asked for its own requeue.
	Requeued
	// Stop: end the processes within Grace, then save. With Checkpoint, send the resume signal first.
	// Before all that, give the files that are being written up to Finish to be closed.
	Stop
	// Done: Count files were saved; Text says what could not be.
	Done
	// Due: the node has changes to save.
	Due
	// Save: upload the changes that have settled.
	Save
	// Saved: Text is the key of the node's part. Whole is set unless it was in the middle of a change.
	Saved
	// Committed: that part is in the newest save.
	Committed
	// Quiet: the node has made no progress for as long as Quiet, which is 0 once it has again.
	// With Blocked, one of its processes waits for another part of the job.
	Quiet
	// TakeStacks: say where each process is.
	TakeStacks
	// TookStacks: they are in Stacks.
	TookStacks
	// InUse: someone is at work on this node of a hold.
	InUse
)

// A Message passes between the leader and a node.
type Message struct {
	Kind       Kind             `json:"kind"`
	Node       int              `json:"node,omitempty"`
	Member     Member           `json:"member,omitzero"`
	Members    []Member         `json:"members,omitempty"`
	Event      run.Event        `json:"event,omitzero"`
	Outcome    run.Outcome      `json:"outcome,omitzero"`
	Grace      time.Duration    `json:"grace,omitempty"`
	Checkpoint bool             `json:"checkpoint,omitempty"`
	Finish     time.Duration    `json:"finish,omitempty"`
	Whole      bool             `json:"whole,omitempty"`
	Count      int              `json:"count,omitempty"`
	Text       string           `json:"text,omitempty"`
	Quiet      time.Duration    `json:"quiet,omitempty"`
	Blocked    bool             `json:"blocked,omitempty"`
	Stacks     []run.StackGroup `json:"stacks,omitempty"`
}

// A Member is where a node can be reached.
type Member struct {
	Host string `json:"host"`
	IP   string `json:"ip,omitempty"`
	// Port is for SORTIE_<ROLE>_ADDR, and FrameworkPorts for the framework.
	Port           int   `json:"port"`
	FrameworkPorts []int `json:"framework_ports,omitempty"`
}

// StopGrace is how long processes have between TERM and KILL, when nothing presses.
const StopGrace = 10 * time.Second
