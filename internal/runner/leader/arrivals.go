package leader

import (
	"fmt"
	"path"
	"time"

	"github.com/sortie/sortie/internal/env/provision"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/link"
	"github.com/sortie/sortie/internal/store"
)

// relay passes one link's messages to the attempt. It runs in the link's own goroutine.
func (a *attempt) relay(conn *link.Conn) {
	first, err := conn.Receive()
	if err != nil {
		return
	}
	n := a.nodes.find(first.Node)
	if n == nil {
		return
	}
	if first.Kind == link.Failed {
		a.inbox.post(func() { a.hostFailed(n, first.Outcome) })
		return
	}

	if !a.inbox.post(func() { a.nodeArrived(n, conn, first.Member) }) {
		return
	}
	for {
		message, err := conn.Receive()
		if err != nil {
			a.inbox.post(func() { a.nodeLost(n, err) })
			return
		}
		heard := a.inbox.post(func() { a.hear(n, message) })
		if !heard || message.Kind == link.Done {
			return
		}
	}
}

// hostFailed takes word from outside a node's container, which has not started or is being stopped.
// Once the node inside has arrived, it reports its own failures.
func (a *attempt) hostFailed(n *nodeState, o run.Outcome) {
	if n.stage == absent || o.Reason == run.ReasonNodeLost {
		a.settle(o)
	}
}

func (a *attempt) nodeArrived(n *nodeState, conn *link.Conn, member link.Member) {
	n.stage = arrived
	n.conn = conn
	n.member = member
	a.events.add(run.Event{Kind: run.Arrived, Node: n.Number, Text: member.Host})
	if a.isSettled() {
		conn.Send(a.ending.stop)
		return
	}
	if !a.nodes.allReached(arrived) {
		return
	}

	if a.awaitsMachines() {
		a.recordStart()
		a.startClock()
	}
	a.phase = max(a.phase, settingUp)
	a.beginSaves(a.admitNodes)
}

// awaitsMachines reports whether the platform has yet to bring up every node. The attempt's time does not run until then.
func (a *attempt) awaitsMachines() bool {
	return a.phase == gathering && a.Plan.Target.Traits.PlatformStartsNodes
}

func (a *attempt) nodeLost(n *nodeState, err error) {
	n.gone = true
	a.saves.hasLostNode = true

	if a.isSettled() && a.ending.outcome.ExitCode == 0 {
		a.ending.outcome = nil // Success needs every node's files and logs.
	}
	if a.isSettled() && a.Plan.Target.Traits.DiskDiesWithRun {
		const format = "lost %s on %s before it had saved; its files are those of its last periodic save"
		a.events.note(format, n.Node, n.member.Host)
	}
	lost := run.Imposed(run.ReasonNodeLost, "lost %s on %s: %v", n.Node, n.member.Host, err)
	a.settle(a.allowForSpot(n, lost))
}

// allowForSpot takes the loss of a Spot machine for the preemption that it nearly always is,
// unless the node lived to name a process of its own as the cause.
func (a *attempt) allowForSpot(n *nodeState, o run.Outcome) run.Outcome {
	isSpot := n.Role.Resources.Spot && a.Plan.Target.Traits.MachinePerNode
	if isSpot && o.Reason == run.ReasonNodeLost && o.Cause == nil {
		o.Reason = run.ReasonPreempted
		o.Message = fmt.Sprintf("%s was preempted (%s)", n.Node, o.Message)
	}
	return o
}

// limitArrivals bounds the wait for the nodes. Those that have answered the call,
// and are only getting their supplies, get more time once.
func (a *attempt) limitArrivals() {
	limit := a.Plan.ArrivalLimit() + provision.LoadTime(a.ctx, a.Store, a.Plan)
	more := a.Plan.SupplyLimit()
	a.inbox.postAfter(limit, func() {
		if more > 0 && a.awaitsMachines() && a.haveAllAnswered() {
			a.inbox.postAfter(more, func() { a.stopWaiting(limit + more) })
			return
		}
		a.stopWaiting(limit)
	})
}

// haveAllAnswered reports whether every machine but the leader's own has answered the call.
func (a *attempt) haveAllAnswered() bool {
	folder := path.Dir(a.folder.Answer(a.number, 0))
	answers, _ := store.Entries(a.ctx, a.Store, folder) // After an error, none has.
	return len(answers) >= len(a.nodes)-1
}

func (a *attempt) stopWaiting(waited time.Duration) {
	detail := " within " + units.Duration(waited)
	if a.awaitsMachines() && !a.isSettled() {
		a.ending.neverGathered = true
		detail += " (limits.queue and limits.arrival)"
	}
	a.failAbsentNodes(detail)
}

// failAbsentNodes settles the attempt if any node has not arrived.
func (a *attempt) failAbsentNodes(detail string) {
	var names []string
	for _, n := range a.nodes.at(absent) {
		names = append(names, n.String())
	}
	if names != nil {
		a.settle(run.Imposed(run.ReasonNodeLost, "%s never arrived%s", text.Some(names, 5), detail))
	}
}
