//go:build unix

package target_test

import (
	"net"
	"testing"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/target"
)

const holdID = "1t6qtcwern5h"

// newWorldWithHold returns a world in which a hold is queued.
func newWorldWithHold(t *testing.T) *world {
	w := newWorld(t, onHost)
	hold := w.submission(holdID)
	hold.Plan.Name = "dev"
	hold.Plan.Hold = &plan.Hold{}
	w.submit(hold)
	w.fake.SetStatus(holdID, run.Status{Phase: run.PhaseQueued, Detail: "Priority"})
	return w
}

func (w *world) submitGuest(id string) (run.Receipt, error) {
	guest := w.submission(id)
	guest.Plan.In = holdID
	guest.Request = target.GuestRequest(guest.Plan)
	return w.site.Submit(w.ctx, guest)
}

func (w *world) queueGuest() {
	_, err := w.submitGuest(id)
	w.must(err)
}

func (w *world) wantView(state run.State, message string) {
	w.t.Helper()
	view := w.look()
	w.equal("the state", view.State, state)
	w.equal("the message", view.Message, message)
}

func TestGuestWaitsForItsHoldAndHasNoJob(t *testing.T) {
	w := newWorldWithHold(t)
	w.queueGuest()
	w.wantView(run.Queued, "waiting for the hold dev, which is queued: Priority")
	w.wantJobs(0)

	w.must(w.site.Cancel(w.ctx, id))
	w.wantView(run.Cancelled, "cancelled")
	w.equal("releases", w.countCalls("Release"), 0)
	w.wantGone(folder.Secrets())
}

func TestGuestEndsWithItsHold(t *testing.T) {
	w := newWorldWithHold(t)
	w.queueGuest()
	w.fake.Start(t, holdID)
	w.fake.SetStatus(holdID, run.Status{Phase: run.PhaseEnded, Reason: run.ReasonNodeLost, Detail: "the node failed"})
	w.wantView(run.Failed, "its hold has ended (node-lost)")

	// Nothing in the hold's folder says so yet.
	_, err := w.submitGuest(otherID)
	w.wantProblem(err, problem.RunEnded)
	w.contains("the error", err.Error(), "the hold dev ("+holdID+") has ended: the node failed")
	w.wantGone(run.Folder(otherID).Plan())
}

func TestCancelledHoldTakesNoGuest(t *testing.T) {
	w := newWorldWithHold(t)
	w.must(w.site.Cancel(w.ctx, holdID))
	_, err := w.submitGuest(id)
	w.wantProblem(err, problem.RunEnded)
	w.wantGone(folder.Plan(), run.Folder(holdID).Guest(id))
}

func TestGuestWakesItsHoldAndAsksNoScheduler(t *testing.T) {
	w := newWorldWithHold(t)
	leader, err := net.Listen("tcp", "127.0.0.1:0")
	w.must(err)
	defer leader.Close()
	addresses := run.HoldAddresses{Addresses: []string{leader.Addr().String()}}
	w.must(store.PutJSON(w.ctx, w.fake.Store, run.Folder(holdID).HoldAddresses(), addresses))
	calls := len(w.fake.Calls())

	w.queueGuest()
	conn, err := leader.Accept()
	w.must(err)
	w.must(conn.Close())
	w.equal("calls to the backend", len(w.fake.Calls()), calls)

	receipt, err := w.submitGuest(otherID)
	w.must(err)
	want := []string{"the hold dev also has " + id + ", and its runs share its GPUs, CPUs and memory"}
	w.equal("the notices", receipt.Notices, want)
}

func TestGCFreesTheSpareOfAHoldThatWasKilled(t *testing.T) {
	w := newWorldWithHold(t)
	spare := run.Folder(holdID).Spare() + "/ready/work/train.py"
	w.put(spare, "code")
	w.gc(0)
	w.wantStored(spare)

	w.fake.Forget(holdID)
	w.watch(target.Query{Runs: []string{holdID}}) // A gc leaves alone a run that it has only just found dead.
	w.gc(0)
	w.wantGone(spare)
}
