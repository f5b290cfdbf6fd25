package runner

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/hold"
	"github.com/sortie/sortie/internal/runner/leader"
	"github.com/sortie/sortie/internal/runner/sweep"
)

// runGuest leads a run inside the allocation of a hold, whose leader has started this process.
func runGuest(evicted context.Context, j job) (int, error) {
	ctx := context.WithoutCancel(evicted)
	evicted, evict := context.WithCancel(evicted)
	defer evict()
	go callIfOrphaned(evicted, os.Getppid(), evict)

	j = j.inResolvedFolder()
	held, err := run.Read(ctx, j.store, j.plan.In)
	if err != nil {
		return 0, err
	}
	if held.Owner == nil {
		return 0, fmt.Errorf("hold %s has not started", j.plan.In)
	}
	position, err := j.kind.Join(ctx, backend.StartInfo{Plan: held.Plan, Store: j.store, Placement: j.args.placement})
	if err != nil {
		return 0, err
	}

	config := j.leaderConfig(position, j.args.evictionGrace)
	config.Allocation = hold.Allocation{
		Allocation: position.Allocation,
		Store:      j.store,
		Hold:       held,
		Nodes:      len(j.plan.Nodes()),
	}
	if j.plan.Sweep != nil {
		worker := sweep.Worker{Config: config}
		return 0, worker.Run(evicted)
	}
	return leader.Run(evicted, config)
}

// callIfOrphaned calls then if this process's parent dies before ctx ends.
// A guest whose hold has been killed passes for ended, so it must not go on.
func callIfOrphaned(ctx context.Context, parent int, then func()) {
	for backoff.Sleep(ctx, time.Second) == nil {
		if os.Getppid() != parent {
			then()
		}
	}
}
