package leader

import (
	"time"

	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/link"
)

// A job is called stalled once it has made no progress for one of these times. The shorter is for a job in which
// a process waits for another, and doubles each time that such a job has gone on after all.
const (
	blockedPatience = 10 * time.Second
	idlePatience    = 10 * time.Minute
)

// A stall is what the leader knows of an attempt's progress.
type stall struct {
	// reports has the latest Quiet of each node that makes no progress, by number.
	reports map[int]link.Message
	// isRecorded is set while the journal says that the attempt is stalled.
	isRecorded  bool
	falseAlarms int
	// awaitsStacks is set while the stacks for the journal are being taken.
	awaitsStacks bool
}

// nodeQuiet takes a node's word on how long it has made no progress.
func (a *attempt) nodeQuiet(n *nodeState, report link.Message) {
	if a.stall.reports == nil {
		a.stall.reports = map[int]link.Message{}
	}
	a.stall.reports[n.Number] = report
	if a.isSettled() {
		return
	}

	if report.Quiet == 0 && a.stall.isRecorded {
		a.stall.isRecorded = false
		a.stall.falseAlarms++
		a.events.add(run.Event{Kind: run.Progressed})
	}
	if _, isDue := a.stallIsDue(); isDue && !a.stall.awaitsStacks {
		a.stall.awaitsStacks = true
		a.takeStacks(a.recordStall)
	}
}

// stallIsDue returns how long every node has made no progress, and whether that calls for a word in the journal.
func (a *attempt) stallIsDue() (quiet time.Duration, isDue bool) {
	patience := idlePatience
	quiet = a.stall.reports[0].Quiet
	for _, n := range a.nodes {
		report := a.stall.reports[n.Number]
		quiet = min(quiet, report.Quiet)
		if report.Blocked {
			patience = min(blockedPatience<<min(a.stall.falseAlarms, 10), idlePatience)
		}
	}
	return quiet, a.exceedsStallLimit(quiet) || quiet >= patience && !a.stall.isRecorded
}

func (a *attempt) exceedsStallLimit(quiet time.Duration) bool {
	limit := a.Plan.Limits.Stall
	return limit > 0 && quiet >= limit
}

func (a *attempt) recordStall(stacks run.Stacks) {
	a.stall.awaitsStacks = false
	quiet, isDue := a.stallIsDue()
	if !isDue || a.isSettled() {
		return
	}
	a.stall.isRecorded = true
	a.events.add(run.Event{Kind: run.Stalled, Quiet: quiet, Text: stacks.Summary()})
	if a.exceedsStallLimit(quiet) {
		a.settle(run.Imposed(run.ReasonStalled, "made %s (limits.stall)", run.NoProgress(quiet)))
	}
}
