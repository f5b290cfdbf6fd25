package leader

import (
	"fmt"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
)

// processCounts follows the job's processes.
type processCounts struct {
	total int
	// awaited counts those that have yet to exit for the run to be finished.
	awaited int
	// stopped counts those that failed as a consequence of the attempt's end.
	stopped int
}

func countProcesses(p *plan.Plan) processCounts {
	counts := processCounts{total: len(p.Processes())}
	for _, n := range p.Nodes() {
		if p.Decides(n.Role) {
			counts.awaited += n.Procs()
		}
	}
	return counts
}

// recordEvent writes a node's event to the journal.
func (a *attempt) recordEvent(n *nodeState, e run.Event) {
	e.Node = n.Number
	if e.Kind == run.Exited {
		a.processExited(n, e)
		return
	}
	a.events.add(e)
}

// processExited records a process's end. The first failure is the cause, and what follows is consequence.
func (a *attempt) processExited(n *nodeState, e run.Event) {
	outcome := *e.Outcome
	e.Outcome = nil
	failed := e.Code != 0
	isAwaited := a.Plan.Decides(n.Role)
	// Once the job has said that it is finished, an awaited process's code counts as it does without a signal.
	mayHaveSaved := a.checkpoint.mayBeUnderWay() && (!a.checkpoint.jobFinished || !isAwaited)

	if failed && (a.isSettled() || mayHaveSaved) {
		e.Kind = run.Stopped
		a.processes.stopped++
	}
	a.events.add(e)
	if isAwaited {
		a.processes.awaited--
	}

	if failed && a.processes.total > 1 {
		outcome.Message = fmt.Sprintf("%s on %s %s", e.Process, n.member.Host, outcome.Message)
	}
	switch {
	case failed && mayHaveSaved: // The others must not be stopped while they save.
		a.checkpoint.isUnderWay = true
		if isAwaited && a.checkpoint.firstFailure == nil {
			a.checkpoint.firstFailure = &outcome
		}
	case failed:
		a.settle(outcome)
	}
	a.settleIfDone()
}

// settleIfDone settles the attempt once there is no process left to wait for.
func (a *attempt) settleIfDone() {
	c := &a.checkpoint
	if c.unanswered > 0 {
		return
	}
	// After the signal, exit 0 means "saved" and not "finished".
	if c.isUnderWay && !c.jobFinished && a.processes.awaited <= c.paused {
		a.settle(timeLimitOutcome(a.Plan))
		return
	}
	if a.processes.awaited <= 0 {
		a.settle(run.Outcome{Reason: run.ReasonExited})
	}
}
