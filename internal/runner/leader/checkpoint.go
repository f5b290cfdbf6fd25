package leader

import (
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/link"
)

// A checkpoint follows the job's answer to the resume signal, which tells it that the time limit is near.
type checkpoint struct {
	// unanswered counts the nodes that have been told to send the signal, and have yet to say how many processes got it.
	unanswered int
	// isUnderWay is set once a process has got the signal.
	isUnderWay bool
	// paused counts the awaited processes whose programs have exited since, and whose scripts are held.
	paused int
	// jobFinished is set once the job has said that its work is done.
	jobFinished bool
	// firstFailure is the first failure of an awaited process that was taken for the end of its checkpoint.
	firstFailure *run.Outcome
}

// mayBeUnderWay allows for a process whose exit overtakes its node's answer.
func (c *checkpoint) mayBeUnderWay() bool { return c.isUnderWay || c.unanswered > 0 }

// warnNodes has the nodes send the resume signal.
func (a *attempt) warnNodes() {
	if a.phase == running && !a.isSettled() {
		a.checkpoint.unanswered = len(a.nodes)
		a.nodes.broadcast(link.Message{Kind: link.Warn})
	}
}

func (a *attempt) nodeWarned(signalled int) {
	c := &a.checkpoint
	c.unanswered--
	if signalled > 0 {
		c.isUnderWay = true
	}
	if c.unanswered == 0 && !c.isUnderWay {
		a.events.note("no process catches %s, so none was told that the time limit is near", a.Plan.Resume.Signal)
	}
	a.settleIfDone()
}

func (a *attempt) scriptPaused(n *nodeState) {
	if a.Plan.Decides(n.Role) {
		a.checkpoint.paused++
	}
	if a.checkpoint.jobFinished {
		n.conn.Send(link.Message{Kind: link.Finished})
	}
	a.settleIfDone()
}

// jobFinished takes the job's word that it needs no other attempt.
func (a *attempt) jobFinished() {
	c := &a.checkpoint
	if c.jobFinished || a.isSettled() {
		return
	}
	c.jobFinished = true
	if c.firstFailure != nil { // It was a real failure after all.
		a.settle(*c.firstFailure)
		return
	}
	a.nodes.broadcast(link.Message{Kind: link.Finished})
}

// requeuedItself is the message of an attempt that the job has ended ahead of any signal.
const requeuedItself = "the job requeued itself"

// jobRequeued ends an attempt whose job has saved, and has asked for the next.
func (a *attempt) jobRequeued() {
	outcome := run.Imposed(run.ReasonTimeLimit, requeuedItself)
	if a.checkpoint.mayBeUnderWay() {
		outcome = timeLimitOutcome(a.Plan)
	}
	a.settleWith(outcome, link.Message{Kind: link.Stop, Grace: link.StopGrace, Finish: link.StopGrace})
}
