package leader

import (
	"strconv"
	"time"

	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
)

// pollStore looks for news that can only come through the store: a cancel, where nobody can signal
// the leader or the run is a trial, and the errors of nodes that cannot reach it.
// It runs in a goroutine of its own, until the attempt is over.
func (a *attempt) pollStore() {
	began := time.Now()
	awaitsMachines := make(chan bool, 1)
	for a.inbox.post(func() { awaitsMachines <- a.awaitsMachines() }) {
		if <-awaitsMachines {
			a.readJoinErrors()
		}
		if a.isCancelled() {
			outcome := a.cancellation()
			a.inbox.post(func() { a.settle(outcome) })
			return
		}

		pause := min(max(time.Since(began)/30, 500*time.Millisecond), 10*time.Second)
		select {
		case <-time.After(pause):
		case <-a.inbox.closed:
		}
	}
}

// readJoinErrors settles the attempt if a node has said why it will not arrive. What fails here is read again.
func (a *attempt) readJoinErrors() {
	folder := a.folder.JoinErrors(a.number)
	entries, _ := store.Entries(a.ctx, a.Store, folder)
	for _, entry := range entries {
		number, _ := strconv.Atoi(entry.Name)
		why, _ := store.Read(a.ctx, a.Store, folder+"/"+entry.Name)
		a.inbox.post(func() {
			if n := a.nodes.find(number); n != nil && n.stage == absent {
				a.settle(run.Imposed(run.ReasonNodeLost, "%s never arrived: %s", n.Node, why))
			}
		})
	}
}
