package leader

import (
	"fmt"
	"path"
	"strconv"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/link"
	"github.com/sortie/sortie/internal/runner/node"
	"github.com/sortie/sortie/internal/store"
)

// In the cloud the platform starts every machine, and the leader calls them through
// the bucket. Nor can anyone signal it, so it looks for the user's cancel there, as a trial's does anywhere.

func (m *meeting) call(args []string, key link.Key) error {
	if len(m.nodes) == 1 {
		return nil
	}
	native, _ := m.Allocation.Job()
	return store.PutJSON(m.ctx, m.Store, m.folder.Call(m.Worker), node.Call{Native: native, Run: m.Plan.ID, Attempt: m.number, Args: args, Key: key})
}

func (m *meeting) listenToStore() {
	waiting := make(chan bool, 1)
	for began := time.Now(); m.post(func() { waiting <- !m.begun }); {
		if <-waiting {
			m.hearExcuses()
		}
		if m.cancelled() {
			outcome := m.cancellation()
			m.post(func() { m.settle(outcome) })
			return
		}
		_ = backoff.Sleep(m.ctx, min(max(time.Since(began)/30, 500*time.Millisecond), 10*time.Second))
	}
}

func (m *meeting) hearExcuses() {
	excuses, _ := store.Entries(m.ctx, m.Store, m.folder.Excuses(m.number)) // it is asked again
	for _, e := range excuses {
		number, _ := strconv.Atoi(e.Name)
		why, _ := store.Read(m.ctx, m.Store, m.folder.Excuses(m.number)+"/"+e.Name)
		m.post(func() {
			if number >= 0 && number < len(m.nodes) && m.nodes[number].conn == nil {
				m.settle(m.blame(&m.nodes[number], run.Imposed(run.ReasonNodeLost, "%s never arrived: %s", m.nodes[number].Node, why)))
			}
		})
	}
}

// giveUpWaiting ends an attempt whose nodes have not all arrived, unless those that are late have answered
// and are only getting their supplies. They get more time, once.
func (m *meeting) giveUpWaiting(waited, more time.Duration) {
	if more > 0 && !m.begun {
		if answers, _ := store.Entries(m.ctx, m.Store, path.Dir(m.folder.Answer(m.number, 0))); len(answers) >= len(m.nodes)-1 {
			m.after(more, func() { m.giveUpWaiting(waited+more, 0) })
			return
		}
	}
	m.hopeless = m.outcome == nil && !m.begun // each further wait would be billed
	when := " within " + units.Duration(waited)
	if m.hopeless {
		when += " (limits.queue and limits.arrival)"
	}
	m.missArrivals(when)
}

// blame takes the loss of a Spot machine for what it nearly always is, unless the node lived to name a process of its own as the cause.
func (m *meeting) blame(a *attendee, o run.Outcome) run.Outcome {
	if o.Reason == run.ReasonNodeLost && o.Cause == nil && a.conn != nil && a.Role.Resources.Spot && m.Plan.Target.Traits.MachinePerNode {
		o.Reason, o.Message = run.ReasonPreempted, fmt.Sprintf("%s was preempted (%s)", a.Node, o.Message)
	}
	return o
}
