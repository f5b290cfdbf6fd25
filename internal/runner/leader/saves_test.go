package leader

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/link"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/mem"
	"github.com/sortie/sortie/test/testenv"
)

// saveOnce takes part in one save, with a part that has no files.
func (n *fakeNode) saveOnce(saved link.Message) {
	n.await(link.Save)
	saved.Kind = link.Saved
	saved.Text = fmt.Sprint("parts/", n.Number)
	n.launcher.run.put(saved.Text, `{"version":2}`)
	n.send(saved)
}

func TestPartsAreCommittedTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRun(t, cloud, role("main", 2, 1))
		began := time.Now()
		r.lead(func(n *fakeNode) {
			n.start()
			if n.Number == 0 {
				n.send(link.Message{Kind: link.Due})
			} else {
				time.Sleep(time.Second)
			}
			n.saveOnce(link.Message{Whole: true})
			n.await(link.Committed)
			testenv.Equal(t, "when it was committed", time.Since(began), time.Second)

			commit, _ := store.Read(t.Context(), r.store, r.folder.Saves()+"/commits/2")
			if !strings.Contains(string(commit), `{"0":"parts/0","1":"parts/1"}`) {
				t.Errorf("the commit is %s", commit)
			}
			n.exit(0, 0)
		})
		r.wantResult(run.ReasonExited, 0, "")
	})
}

func TestATornSaveIsPutOffForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRun(t, cloud, role("main", 2, 1))
		r.lead(func(n *fakeNode) {
			n.start()
			for round, isCommitted := range []bool{false, false, true} {
				if n.Number == 0 {
					n.send(link.Message{Kind: link.Due})
				}
				n.saveOnce(link.Message{Whole: n.Number == 0})
				time.Sleep(40 * time.Second)
				if n.Number == 0 {
					testenv.Equal(t, fmt.Sprint("whether round ", round, " was committed"), len(n.orders) > 0, isCommitted)
				}
			}
			n.exit(0, 0)
		})
	})
}

func TestARunWhoseFilesWereNotSavedNeitherSucceedsNorGoesOn(t *testing.T) {
	for code, want := range map[int]run.Outcome{
		0: {ExitCode: 125, Message: "not all of its files and logs were saved: quota"},
		3: {ExitCode: 3, Message: "exited with 3; not all of its files and logs were saved: quota"},
	} {
		inBubble(t, strconv.Itoa(code), func(t *testing.T) {
			r := newRun(t, cloud)
			r.plan.Retries = 1
			r.lead(func(n *fakeNode) {
				n.start()
				n.exit(0, code)
				n.done.Text = "quota"
			})
			r.wantResult(run.ReasonExited, want.ExitCode, want.Message)
			testenv.Equal(t, "attempts", len(r.record().Attempts), 1)
		})
	}
}

var errInjected = errors.New("injected fault")

// A faultyStore fails one call.
type faultyStore struct {
	store.Bucket
	// left counts down to that call.
	left atomic.Int32
	// takesEffect is set if a write is made all the same, and only its answer is lost.
	takesEffect bool
}

func (s *faultyStore) strikes() bool { return s.left.Add(-1) == 0 }

func (s *faultyStore) write(call func() error) error {
	if !s.strikes() {
		return call()
	}
	if s.takesEffect {
		_ = call()
	}
	return errInjected
}

func (s *faultyStore) list(entries iter.Seq2[store.Entry, error]) iter.Seq2[store.Entry, error] {
	if !s.strikes() {
		return entries
	}
	return func(yield func(store.Entry, error) bool) { yield(store.Entry{}, errInjected) }
}

func (s *faultyStore) Get(ctx context.Context, key string, off int64) (io.ReadCloser, error) {
	if s.strikes() {
		return nil, errInjected
	}
	return s.Bucket.Get(ctx, key, off)
}

func (s *faultyStore) Put(ctx context.Context, key string, body *io.SectionReader) error {
	return s.write(func() error { return s.Bucket.Put(ctx, key, body) })
}

func (s *faultyStore) Create(ctx context.Context, key string, data []byte) error {
	return s.write(func() error { return s.Bucket.Create(ctx, key, data) })
}

func (s *faultyStore) Delete(ctx context.Context, key string) error {
	return s.write(func() error { return s.Bucket.Delete(ctx, key) })
}

func (s *faultyStore) List(ctx context.Context, dir string) iter.Seq2[store.Entry, error] {
	return s.list(s.Bucket.List(ctx, dir))
}

func (s *faultyStore) Walk(ctx context.Context, dir, from string) iter.Seq2[store.Entry, error] {
	return s.list(s.Bucket.Walk(ctx, dir, from))
}

func TestAStoreThatFailsAtEachCall(t *testing.T) {
	for _, takesEffect := range []bool{false, true} {
		calls := int32(0)
		for struck := true; struck; {
			calls++
			faulty := &faultyStore{Bucket: &mem.Store{}, takesEffect: takesEffect}
			faulty.left.Store(calls)
			synctest.Test(t, func(t *testing.T) { surviveFault(t, faulty) })
			if t.Failed() {
				t.Fatalf("that was with a fault at call %d, and takesEffect %v", calls, takesEffect)
			}
			struck = faulty.left.Load() <= 0
		}
		if calls < 20 {
			t.Errorf("the leader made only %d calls", calls)
		}
	}
}

// surviveFault leads a run, and then starts its job again as a platform would.
// The run must end, its work must be done at most once, and its result must be true.
func surviveFault(t *testing.T, faulty *faultyStore) {
	r := newRun(t, cloud, role("main", 2, 1))
	r.store = faulty.Bucket
	r.plan.Resume = &plan.Resume{MaxAttempts: 3}
	var finished atomic.Int32
	script := func(n *fakeNode) {
		if !n.start() {
			return
		}
		if n.Number == 0 {
			n.send(link.Message{Kind: link.Due})
		}
		n.saveOnce(link.Message{Whole: true})
		time.Sleep(time.Second)
		finished.Add(1)
		n.exit(0, 0)
	}

	_, err := r.leadThrough(faulty, script)
	if err == nil && r.record().Result == nil {
		t.Error("the leader has left the run open, and reports no error")
	}
	if err != nil && !errors.Is(err, errInjected) {
		t.Errorf("the leader's error has lost its cause: %v", err)
	}
	r.lead(script)

	result := r.record().Result
	switch {
	case result == nil:
		t.Error("the run has no result")
	case result.ExitCode == 0:
		testenv.Equal(t, "processes that have finished", finished.Load(), 2)
	default:
		testenv.Equal(t, "processes that have finished", finished.Load(), 0)
		testenv.Equal(t, "whether the result names the fault", strings.Contains(result.Message, errInjected.Error()), true)
	}
}
