package leader

import (
	"os"
	"slices"

	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/link"
	"github.com/sortie/sortie/internal/store/journal"
)

// A phase is how far an attempt has come. It only moves forward:
//
//	preparing -> gathering -> settingUp -> running
//
// An attempt can be settled in any phase. It then stays in that phase while its nodes stop.
type phase int

const (
	// preparing: the leader gets GPUs, supplies and the job's folder ready.
	preparing phase = iota
	// gathering: it has started or called the nodes, and waits for all of them to arrive.
	gathering
	// settingUp: the nodes run their setup, and then boot their services.
	settingUp
	// running: the nodes have been told to start the job's processes.
	running
)

// An attempt is the leader's side of one try at the run. One goroutine owns it,
// and every other hands it work through the inbox.
type attempt struct {
	*leader
	number int
	phase  phase
	inbox  inbox
	events eventLog

	nodes      nodeStates
	processes  processCounts
	checkpoint checkpoint
	saves      saves
	hosting    hosting
	ending     ending
	stall      stall
	// stackRound is set while the nodes take their stacks.
	stackRound *stackRound
}

// An attemptEnd is what the loop over attempts needs to know of one.
type attemptEnd struct {
	outcome run.Outcome
	// isFinal is set if the run ends with this attempt.
	isFinal bool
	// dismissed is set if the platform cut the attempt short, and has said that it will not requeue the job.
	dismissed bool
}

func (e attemptEnd) event() run.Event {
	return run.Event{Kind: run.Ended, Outcome: &e.outcome, Final: e.isFinal}
}

// runAttempt runs the attempt that follows those in past. An error is that of its events journal.
func (l *leader) runAttempt(past []run.Attempt) (attemptEnd, error) {
	number := len(past) + 1
	writer, err := journal.NewWriter(l.Store, l.folder.Events(number), os.TempDir())
	if err != nil {
		return attemptEnd{outcome: run.Imposed(run.ReasonSetupFailed, "%v", err), isFinal: true}, err
	}
	a := &attempt{
		leader:    l,
		number:    number,
		phase:     preparing,
		inbox:     newInbox(),
		events:    eventLog{writer},
		nodes:     newNodeStates(l.Plan),
		processes: countProcesses(l.Plan),
	}

	if err := a.execute(); err != nil {
		a.settle(run.Imposed(run.ReasonSetupFailed, "%v", err))
	}
	a.closeSaves()
	end := a.decide(past, a.judge())

	// The end of a dismissed run is left to whoever looks next, which may be days away.
	if end.dismissed {
		_ = run.DropSecrets(l.ctx, l.Store, l.folder) // Whoever that is tries again.
	}
	a.events.add(end.event())
	err = writer.Close()
	if end.dismissed {
		l.tidy()
	}
	return end, err
}

// execute takes the attempt through its phases. Unless it returns an error, the attempt is then settled.
func (a *attempt) execute() error {
	held, err := a.prepare()
	defer held.release()
	if err != nil || a.isSettled() {
		return err
	}

	a.phase = gathering
	a.limitArrivals()
	// Where the platform starts the nodes, the time that it takes to find machines does not count.
	if !a.Plan.Target.Traits.PlatformStartsNodes {
		a.startClock()
	}
	if a.Plan.Target.Traits.PlatformStartsNodes || a.Plan.IsTrial() {
		go a.pollStore()
	}

	stopWatching := a.watchForPreemption()
	a.hosting.env = held.limit(a.Env)
	launcher := a.newLauncher(a.Config, held)
	err = a.startNodes(launcher)
	if err == nil {
		a.serve()
	}
	a.inbox.close()
	stopWatching()
	a.hosting.serving.Wait() // What follows kills every process that is left, and so would kill a hold's guests.
	a.dismissNodes(launcher)
	return err
}

// serve does the work in the inbox until the attempt is settled and every node has left.
func (a *attempt) serve() {
	term := a.evicted.Done()
	for !a.isSettled() || a.nodes.anyPresent() {
		select {
		case work := <-a.inbox.work:
			work()
		case <-term:
			term = nil
			a.evict()
		}
	}
}

// hear acts on a message from a node that has arrived.
func (a *attempt) hear(n *nodeState, message link.Message) {
	switch message.Kind {
	case link.Ready:
		a.nodeReached(n, ready)
	case link.Booted:
		a.nodeReached(n, booted)
	case link.Happened:
		a.recordEvent(n, message.Event)
	case link.Failed:
		a.settle(a.allowForSpot(n, message.Outcome))
	case link.Done:
		n.gone = true
		a.saves.countLast(message)
	case link.InUse:
		a.Host.NoteUse()

	case link.Warned:
		a.nodeWarned(message.Count)
	case link.Paused:
		a.scriptPaused(n)
	case link.Finished:
		a.jobFinished()
	case link.Requeued:
		a.jobRequeued()

	case link.Due:
		a.saveWanted()
	case link.Saved:
		a.nodeSaved(n, message)

	case link.Quiet:
		a.nodeQuiet(n, message)
	case link.TookStacks:
		a.nodeTookStacks(n, message.Stacks)
	}
}

// decide says whether the run ends with this attempt.
func (a *attempt) decide(past []run.Attempt, j judgement) attemptEnd {
	ended := run.Attempt{{Kind: run.Ended, Outcome: &j.outcome}}
	all := append(slices.Clone(past), ended)
	facts := run.Facts{
		Occasion:      run.AttemptEnded,
		Unsaved:       a.saves.unsaved,
		Evicted:       j.platformDecides,
		NeverGathered: a.ending.neverGathered,
	}
	if found := a.findRepetition(all); found.isCertain {
		facts.StartsOver = found.text
	} else if found.text != "" {
		a.events.note("%s", found.text)
	}
	action, reason := run.Decide(a.Plan, all, facts)

	end := attemptEnd{outcome: j.outcome.With(reason), isFinal: action == run.End, dismissed: j.dismissed}
	if len(a.saves.unsaved) > 0 && end.outcome.ExitCode == 0 {
		end.outcome.ExitCode = run.ExitSortie
	}
	if !end.isFinal && a.resumesFromNothing(all) {
		a.events.note("attempt %d changed no file that sortie sees, so the next may start from scratch; "+
			"write checkpoints beside the code or in $SORTIE_OUTPUT", a.number)
	}
	return end
}

// resumesFromNothing reports whether `resume` allows another attempt, for which this one has left no checkpoint.
func (a *attempt) resumesFromNothing(all []run.Attempt) bool {
	if a.phase != running || all[len(all)-1].Outcome().IsOwnFailure() {
		return false
	}
	action, _ := run.Decide(a.Plan, all, run.Facts{Occasion: run.AttemptEnded})
	return action == run.Continue && a.changedNoFile()
}
