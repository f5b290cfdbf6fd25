package hold

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/snapshot"
	"github.com/sortie/sortie/test/testenv"
)

const (
	holdID  = "1t6qtcwern5h"
	guestID = "1t6qtcwern5g"
	otherID = "1t6qtcwern5k"
)

// A testHold is a host whose guests' leaders do nothing until they are stopped or killed.
type testHold struct {
	*testing.T
	host    *Host
	began   time.Time
	started chan string
	kill    chan struct{}
	stop    chan run.Reason
	outcome chan run.Outcome
}

func serve(t *testing.T, idle time.Duration) *testHold {
	s := dir.Store(t.TempDir())
	code, err := snapshot.Upload{Dir: t.TempDir(), Store: s, CacheDir: t.TempDir()}.Run(t.Context())
	testenv.Must(t, err)
	h := &testHold{
		T:       t,
		host:    NewHost(s, &plan.Plan{ID: holdID, Snapshot: code.Snapshot, Hold: &plan.Hold{Idle: idle}}, nil),
		began:   time.Now(),
		started: make(chan string, 10),
		kill:    make(chan struct{}),
		stop:    make(chan run.Reason, 1),
		outcome: make(chan run.Outcome, 1),
	}
	h.host.listen = func(context.Context) error { return nil }
	h.host.lead = func(stopped context.Context, id string, _ shell.Environ) error {
		h.started <- id
		select {
		case <-stopped.Done():
			return nil
		case <-h.kill:
			return errors.New("it was killed")
		}
	}
	go func() { h.outcome <- h.host.Serve(nil, h.stop) }()
	synctest.Wait()
	return h
}

// add submits a guest, and does not tell the host.
func (h *testHold) add(id string) {
	p := &plan.Plan{ID: id, In: holdID, Snapshot: h.host.plan.Snapshot, Roles: []plan.Role{{Name: "main", Nodes: 1}}}
	testenv.Must(h, store.PutJSON(h.Context(), h.host.store, run.Folder(id).Plan(), p))
	testenv.Must(h, store.PutJSON(h.Context(), h.host.store, h.host.folder.Guest(id), run.Guest{}))
}

func (h *testHold) tell() {
	offer(h.host.news, struct{}{})
	synctest.Wait()
}

func (h *testHold) wantResult(id string, reason run.Reason, message string) {
	h.Helper()
	var result run.Result
	testenv.Must(h, store.GetJSON(h.Context(), h.host.store, run.Folder(id).Result(), &result))
	if result.Reason != reason || result.Message != message {
		h.Errorf("run %s ends with %s: %s", id, result.Reason, result.Message)
	}
}

func (h *testHold) wantIdleEndAfter(want time.Duration) {
	h.Helper()
	outcome := <-h.outcome
	if took := time.Since(h.began); took != want || outcome.ExitCode != 0 || outcome.Message != "it was idle for 1m" {
		h.Errorf("it ends after %v with %+v", took, outcome)
	}
}

func TestIdleTimeCountsFromTheLastUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := serve(t, time.Minute)
		time.Sleep(45 * time.Second)
		h.host.NoteUse()
		h.wantIdleEndAfter(105 * time.Second)

		if left, _ := store.Entries(t.Context(), h.host.store, h.host.folder.Spare()); left != nil {
			t.Errorf("the spare is left: %v", left)
		}
	})
}

func TestGuestKeepsTheHoldAndAKilledOneGetsAResult(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := serve(t, time.Minute)
		h.add(guestID)
		h.tell()
		if len(h.started) != 1 {
			t.Fatal("the guest has not started at once")
		}

		time.Sleep(2 * time.Minute)
		close(h.kill)
		h.wantIdleEndAfter(3 * time.Minute)
		h.wantResult(guestID, run.ReasonSetupFailed, "the runner never started: it was killed")
	})
}

func TestGuestStartsOnceAndWithoutBeingAnnounced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := serve(t, time.Minute)
		h.add(guestID)
		<-h.started
		if waited := time.Since(h.began); waited != lookInterval {
			t.Errorf("it started after %v", waited)
		}

		close(h.kill)
		synctest.Wait()
		h.add(guestID) // Its submit is repeated.
		<-h.outcome
		if len(h.started) != 0 {
			t.Error("it has started again")
		}
	})
}

func TestCancelStopsOneGuestAndTheHoldsEndTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const never = 0
		h := serve(t, never)
		time.Sleep(time.Minute)
		h.add(guestID)
		h.add(otherID)
		h.tell()

		testenv.Must(t, h.host.store.Create(t.Context(), run.Folder(guestID).Cancel(), nil))
		h.tell()
		h.wantResult(guestID, run.ReasonCancelled, "cancelled")

		h.stop <- run.ReasonTimeLimit
		<-h.outcome
		h.wantResult(otherID, run.ReasonTimeLimit, "its hold has reached its time limit")
	})
}
