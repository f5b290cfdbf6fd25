package node

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"time"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/plan"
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

// A Follower runs one node on such a machine, once for each call.
type Follower struct {
	Launcher
	Store          store.Store
	Worker, Number int
	Native         string
}

// Run returns when the run is over, or is not this job's.
func (f Follower) Run(evicted context.Context) error {
	var answered Call
	for {
		patient, stop := context.WithTimeout(evicted, f.Plan.ArrivalLimit())
		call, over := f.next(patient, answered, 2*time.Second)
		switch stop(); {
		case over || evicted.Err() != nil && f.isOver(context.WithoutCancel(evicted)):
			return nil
		case evicted.Err() != nil:
			return errors.New("it was sent TERM")
		case call.Attempt == 0:
			return errors.New("the leader has not called")
		}
		// A machine that is started again must not rejoin the attempt that it fell out of.
		err := f.Store.Create(evicted, run.Folder(call.Run).Answer(call.Attempt, f.Number), nil)
		if answered = call; errors.Is(err, fs.ErrExist) {
			f.excuse(evicted, call, errors.New("its machine was started again"))
		} else if err == nil {
			err = f.answer(evicted, call)
		}
		if err != nil && !errors.Is(err, fs.ErrExist) {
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
	for pause := (backoff.Backoff{Min: interval / 8, Max: interval}); ; {
		if ended, _ := store.Exists(ctx, f.Store, folder.Result()); ended { // what fails is asked again
			return Call{}, true
		}
		if store.GetJSON(ctx, f.Store, folder.Call(f.Worker), &call) == nil && call.Key != last.Key {
			return call, call.Native != f.Native
		}
		if pause.Wait(ctx) != nil {
			return Call{}, false
		}
	}
}

func (f Follower) answer(evicted context.Context, call Call) error {
	launcher, called := f.Launcher, f.called(call)
	launcher.Args, launcher.Env = call.Args, f.Env.With(shell.Environ{link.KeyVariable: string(call.Key)})
	children, err := launcher.Start([]int{f.Number})
	if err != nil {
		return err
	}
	// The leader cannot stop a node that has yet to reach it.
	watching, stop := context.WithCancel(evicted)
	defer stop()
	children[0].TerminateWhen(watching)
	go func() {
		f.next(watching, call, 15*time.Second)
		stop()
	}()
	if exit := children[0].Wait(); exit.Code != 0 {
		f.excuse(evicted, call, fmt.Errorf("its runner %s", exit))
	}
	process.StopAll(0)
	ClearUp(called, f.Number)
	return nil
}

// called returns the plan under the id that a call is for.
func (f Follower) called(call Call) *plan.Plan {
	p := *f.Plan
	p.ID = call.Run
	return &p
}

func (f Follower) excuse(ctx context.Context, call Call, why error) {
	excuse(context.WithoutCancel(ctx), Config{Store: f.Store, Plan: f.called(call), Attempt: call.Attempt, Number: f.Number}, why)
}

// excuse tells the leader, which may be out of reach, why a node is not coming. The first reason stands.
func excuse(ctx context.Context, c Config, why error) {
	if c.Plan.Target.Traits.PlatformStartsNodes {
		_ = c.Store.Create(ctx, run.Folder(c.Plan.ID).Excuses(c.Attempt)+"/"+strconv.Itoa(c.Number), []byte(why.Error())) // or the leader gives up in time
	}
}
