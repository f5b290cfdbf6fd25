package leader

import (
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/link"
)

// A meeting is the leader's side of one attempt. One goroutine owns it; every
// other hands it work through inbox.
type meeting struct {
	*leader
	number int
	events events
	inbox  chan func()
	over   chan struct{}
	nodes  []attendee

	// awaited counts those of the processes that must exit for the run to be finished.
	processes, awaited int
	// begun is set once the attempt's time runs, and started once its processes do.
	begun, started bool
	// hopeless is set if another attempt would fare no better.
	hopeless bool
	// checkpointing is set once a process has been told that the time limit is near.
	checkpointing bool
	warningsOut   int
	timeLimit     run.Outcome
	// paused counts the awaited processes whose scripts are held since then.
	paused int
	// finished is set once the job has said that its work is done. Exit codes then count as they do without a signal.
	finished bool
	// excused is the first failure of an awaited process that was taken for the end of a checkpoint.
	excused *run.Outcome

	outcome              *run.Outcome
	settledAt, evictedAt time.Time
	stop                 link.Message
	// platformDecides is set if the platform cut the attempt short, and may yet requeue it.
	platformDecides bool
	stopped, saved  int
	unsaved         []string
	saves           saves
}

// hold runs the attempt until its outcome is settled and every node has left.
func (m *meeting) hold(env shell.Environ, files []*os.File) error {
	m.inbox, m.over = make(chan func()), make(chan struct{})
	for _, n := range m.Plan.Nodes() {
		m.nodes = append(m.nodes, attendee{Node: n})
		if m.Plan.Decides(n.Role) {
			m.awaited += n.Procs()
		}
	}
	m.after(m.Plan.ArrivalLimit(), func() { m.giveUpWaiting(m.Plan.ArrivalLimit(), m.Plan.SupplyLimit()) })
	if !m.Plan.Target.Traits.PlatformStartsNodes {
		m.setTimers()
	}
	if m.Plan.Target.Traits.PlatformStartsNodes || m.Plan.IsTrial() {
		go m.listenToStore()
	}
	crew, err := m.startNodes(env, files)
	defer m.dismiss(crew)
	defer close(m.over)
	if err != nil {
		return err
	}
	for _, child := range crew.children {
		go func() {
			exit := child.Wait()
			m.post(func() {
				m.missArrivals(fmt.Sprintf("; a runner %s, and %s may say why", exit, m.folder.RunnerLog()))
			})
		}()
	}

	present := func(a attendee) bool { return a.conn != nil && !a.gone }
	for term := m.evicted.Done(); m.outcome == nil || slices.ContainsFunc(m.nodes, present); {
		select {
		case act := <-m.inbox:
			act()
		case <-term:
			term = nil
			m.evict()
		}
	}
	return nil
}

// post hands act to the meeting, and reports whether that is still on.
func (m *meeting) post(act func()) bool {
	select {
	case m.inbox <- act:
		return true
	case <-m.over:
		return false
	}
}

func (m *meeting) after(d time.Duration, act func()) { time.AfterFunc(d, func() { m.post(act) }) }

func (m *meeting) hear(a *attendee, message link.Message) {
	switch message.Kind {
	case link.Ready, link.Booted:
		a.reached = message.Kind
		m.admit()
		m.advance()
	case link.Due:
		m.saves.wanted = true
		m.startSave()
	case link.Saved:
		m.hearSaved(a, message)
	case link.Happened:
		if message.Event.Node = a.Number; message.Event.Kind == run.Exited {
			m.exited(a, message.Event)
		} else {
			m.events.add(message.Event)
		}
	case link.Warned:
		m.checkpointing = m.checkpointing || message.Count > 0
		if m.warningsOut--; m.warningsOut == 0 && !m.checkpointing {
			m.events.note("no process catches %s, so none was told that the time limit is near", m.Plan.Resume.Signal)
		}
		m.settleIfFinished()
	case link.Paused:
		if m.Plan.Decides(a.Role) {
			m.paused++
		}
		if m.finished {
			a.conn.Send(link.Message{Kind: link.Finished})
		}
		m.settleIfFinished()
	case link.Finished:
		m.finish()
	case link.Failed:
		m.settle(m.blame(a, message.Outcome))
	case link.Done:
		a.gone, m.saved = true, m.saved+message.Count
		if message.Text != "" {
			m.unsaved = append(m.unsaved, message.Text)
		}
	}
}

// exited records a process's end. The first failure is the cause; what follows is consequence.
func (m *meeting) exited(a *attendee, e run.Event) {
	outcome := *e.Outcome
	e.Outcome = nil
	mayBeCheckpoint := (m.checkpointing || m.warningsOut > 0) && (!m.finished || !m.Plan.Decides(a.Role))
	if e.Code != 0 && (m.outcome != nil || mayBeCheckpoint) {
		e.Kind = run.Stopped
		m.stopped++
	}
	m.events.add(e)
	if m.Plan.Decides(a.Role) {
		m.awaited--
	}
	if e.Code != 0 && m.processes > 1 {
		outcome.Message = fmt.Sprintf("%s on %s %s", e.Process, a.member.Host, outcome.Message)
	}
	switch {
	case e.Code == 0:
	case mayBeCheckpoint: // the others must not be stopped while they save
		m.checkpointing = true
		if m.excused == nil && m.Plan.Decides(a.Role) {
			m.excused = &outcome
		}
	default:
		m.settle(outcome)
	}
	m.settleIfFinished()
}

// finish takes the job's word that it needs no other attempt.
func (m *meeting) finish() {
	if m.finished || m.outcome != nil {
		return
	}
	m.finished = true
	if m.excused != nil {
		m.settle(*m.excused)
		return
	}
	m.broadcast(link.Message{Kind: link.Finished})
}

func (m *meeting) settleIfFinished() {
	isSaving := m.checkpointing && !m.finished
	switch {
	case m.warningsOut > 0:
	case isSaving && m.awaited <= m.paused: // exit 0 now means "saved", not "finished"
		m.settle(m.timeLimit)
	case m.awaited > 0:
	default:
		m.settle(run.Outcome{Reason: run.ReasonExited})
	}
}

func (m *meeting) evict() {
	m.evictedAt = time.Now()
	stop := link.Message{Kind: link.Stop, Grace: m.EvictionGrace, Checkpoint: !m.cancelled()}
	m.settleWith(run.Imposed(run.ReasonCancelled, "its runner was sent TERM"), stop)
}

// settle fixes the outcome, unless it already is, and stops the nodes.
func (m *meeting) settle(o run.Outcome) {
	m.settleWith(o, link.Message{Kind: link.Stop, Grace: link.StopGrace})
}

func (m *meeting) settleWith(o run.Outcome, stop link.Message) {
	if m.outcome == nil {
		m.outcome, m.settledAt, m.stop = &o, time.Now(), stop
		m.broadcast(stop)
	}
}
