package node

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/link"
	"github.com/sortie/sortie/internal/store"
)

// A Call tells machines that the platform has started, and not the leader, how to join an attempt.
type Call struct {
	// Native is the leader's job. A call without one sends them away.
	Native string `json:"native"`
	// Run is the run's id, or the trial's.
	Run     string   `json:"run"`
	Attempt int      `json:"attempt"`
	Args    []string `json:"args"`
	Key     link.Key `json:"key"`
}

// A Follower runs one node on a machine that the platform has started, once for each call.
type Follower struct {
	Launcher
	Store store.Store
	// Worker is the number of the sweep's worker that it follows, and Number that of its node.
	Worker int
	Number int
	// Native is the id of the job that the machine belongs to.
	Native string
}

// Run returns when the run is over, or is not this job's.
func (f Follower) Run(evicted context.Context) error {
	var last Call
	for {
		waiting, stop := context.WithTimeout(evicted, f.Plan.ArrivalLimit())
		call, over := f.next(waiting, last, 2*time.Second)
		stop()
		switch {
		case over:
			return nil
		case evicted.Err() != nil && f.isOver(context.WithoutCancel(evicted)):
			return nil
		case evicted.Err() != nil:
			return errors.New("it was sent TERM")
		case call.Attempt == 0:
			return errors.New("the leader has not called")
		}

		last = call
		if err := f.answer(evicted, call); err != nil {
			return err
		}
	}
}

// isOver reports whether the run has ended or been removed, either of which explains a TERM.
func (f Follower) isOver(ctx context.Context) bool {
	folder := run.Folder(f.Plan.ID)
	ended, _ := store.Exists(ctx, f.Store, folder.Result())
	planned, err := store.Exists(ctx, f.Store, folder.Plan())
	return ended || err == nil && !planned
}

// next waits for a call that follows last, or for the end of this job's part in the run.
func (f Follower) next(ctx context.Context, last Call, interval time.Duration) (call Call, over bool) {
	folder := run.Folder(f.Plan.ID)
	pause := backoff.Backoff{Min: interval / 8, Max: interval}
	for { // A read that fails is tried again.
		if ended, _ := store.Exists(ctx, f.Store, folder.Result()); ended {
			return Call{}, true
		}
		err := store.GetJSON(ctx, f.Store, folder.Call(f.Worker), &call)
		if err == nil && call.Key != last.Key {
			return call, call.Native != f.Native
		}
		if pause.Wait(ctx) != nil {
			return Call{}, false
		}
	}
}

// answer claims the node's place in an attempt, and runs it there.
func (f Follower) answer(evicted context.Context, call Call) error {
	// A machine that is started again must not rejoin the attempt that it fell out of.
	err := f.Store.Create(evicted, run.Folder(call.Run).Answer(call.Attempt, f.Number), nil)
	if errors.Is(err, fs.ErrExist) {
		f.configFor(call).storeJoinError(evicted, errors.New("its machine was started again"))
		return nil
	}
	if err != nil {
		return err
	}
	return f.runNode(evicted, call)
}

func (f Follower) runNode(evicted context.Context, call Call) error {
	launcher := f.Launcher
	launcher.Args = call.Args
	launcher.Env = f.Env.With(shell.Environ{link.KeyVariable: string(call.Key)})
	children, err := launcher.Start([]int{f.Number})
	if err != nil {
		return err
	}
	child := children[0]

	// The leader cannot stop a node that has yet to reach it, so its next call or the run's end does.
	current, stop := context.WithCancel(evicted)
	defer stop()
	child.TerminateWhen(current)
	go func() {
		f.next(current, call, 15*time.Second)
		stop()
	}()

	config := f.configFor(call)
	if exit := child.Wait(); exit.Code != 0 {
		config.storeJoinError(evicted, fmt.Errorf("its runner %s", exit))
	}
	process.StopAll(0)
	ClearUp(config.Plan, f.Number)
	return nil
}

// configFor names the node that a call is for. Its plan has the call's id, which may be a trial's.
func (f Follower) configFor(call Call) Config {
	p := *f.Plan
	p.ID = call.Run
	return Config{Store: f.Store, Plan: &p, Attempt: call.Attempt, Number: f.Number}
}
