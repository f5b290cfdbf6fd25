package node

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/mem"
	"github.com/sortie/sortie/test/testenv"
)

const testFolder = run.Folder("r")

func newFollower(t *testing.T) Follower {
	p := planOf(plan.Role{Nodes: 2})
	p.Target.Traits.PlatformStartsNodes = true
	f := Follower{Launcher: Launcher{Plan: p}, Store: &mem.Store{}, Number: 1, Native: "job"}
	testenv.Must(t, store.PutJSON(t.Context(), f.Store, testFolder.Plan(), p))
	return f
}

func TestAFollowerLeavesWhenItHasNoPartInTheRun(t *testing.T) {
	for name, c := range map[string]struct {
		key   string
		value any
	}{
		"the run has ended":   {testFolder.Result(), run.Result{}},
		"another job owns it": {testFolder.Call(0), Call{Native: "other", Attempt: 1, Key: "k"}},
		"it is sent away":     {testFolder.Call(0), Call{Key: "k"}},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := newFollower(t)
			testenv.Must(t, store.PutJSON(t.Context(), f.Store, c.key, c.value))
			testenv.Equal(t, name, f.Run(t.Context()), nil)
		})
	}
}

func TestAMachineThatIsStartedAgainWaitsForTheNextCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFollower(t)
		ctx := t.Context()
		testenv.Must(t, store.PutJSON(ctx, f.Store, testFolder.Call(0), Call{Native: "job", Run: "r", Attempt: 1, Key: "k"}))
		testenv.Must(t, f.Store.Create(ctx, testFolder.Answer(1, 1), nil))

		began := time.Now()
		testenv.Equal(t, "the error", fmt.Sprint(f.Run(ctx)), "the leader has not called")
		testenv.Equal(t, "the wait", time.Since(began), f.Plan.ArrivalLimit())
		why, err := store.Read(ctx, f.Store, testFolder.JoinErrors(1)+"/1")
		testenv.Must(t, err)
		testenv.Equal(t, "what the leader is told", string(why), "its machine was started again")
	})
}

func TestTERMIsAnErrorOnlyWhileTheRunLives(t *testing.T) {
	f := newFollower(t)
	evicted, evict := context.WithCancel(t.Context())
	evict()
	testenv.Equal(t, "while it lives", fmt.Sprint(f.Run(evicted)), "it was sent TERM")
	testenv.Must(t, f.Store.Delete(t.Context(), testFolder.Root()))
	testenv.Equal(t, "once it is removed", f.Run(evicted), nil)
}
