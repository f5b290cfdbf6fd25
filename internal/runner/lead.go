package runner

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/leader"
	"github.com/sortie/sortie/internal/runner/link"
	"github.com/sortie/sortie/internal/runner/sweep"
	"github.com/sortie/sortie/internal/store/dir"
)

// runLeader is what the backend of a host starts.
func runLeader(evicted context.Context, kind backend.Kind, p *plan.Plan, a arguments) (int, error) {
	// The job's folder has one path, whether a process follows links to it or sees it in a container.
	if resolved, err := filepath.EvalSymlinks(a.root); err == nil {
		a.root = resolved
	}
	s := dir.Store(a.root)
	seat, err := kind.Enter(context.WithoutCancel(evicted), backend.Arrival{Plan: p, Store: s, Placement: a.placement})
	if err != nil {
		return 0, err
	}
	w := sweep.Worker{Tasks: seat.Workers, Config: leader.Config{
		Store: s, StoreFlags: a.storeFlags(), Plan: p, Worker: seat.Worker, Allocation: seat.Allocation, Env: seat.Env, EvictionGrace: a.evictionGrace,
	}}
	switch {
	case a.worker >= 0:
		w.Allocation, w.Worker = backend.OneHost{Native: strconv.Itoa(os.Getppid())}, a.worker
	case p.Sweep != nil && !p.Target.Traits.QueuesTrials:
		return 0, runWorkers(evicted, w.Config, a.flags)
	}
	if p.Sweep != nil {
		return 0, w.Run(evicted)
	}
	return leader.Run(evicted, w.Config)
}

// runWorkers runs a sweep where no scheduler does. Each worker is a process, since a leader answers for all that descends from it.
func runWorkers(evicted context.Context, c leader.Config, flags []string) error {
	ctx := context.WithoutCancel(evicted)
	owns, err := leader.Claim(ctx, c)
	if !owns {
		return err
	}
	var workers errgroup.Group
	for worker := range c.Plan.Workers() {
		workers.Go(func() error {
			return keepWorker(evicted, append([]string{"lead", "--worker", strconv.Itoa(worker)}, flags...))
		})
	}
	err = workers.Wait()
	process.StopAll(0)
	record, readErr := run.Read(ctx, c.Store, c.Plan.ID)
	if readErr != nil {
		return errors.Join(err, readErr)
	}
	record.Cancelled = record.Cancelled || evicted.Err() != nil
	if _, result := run.Fold(record, run.Status{Phase: run.PhaseEnded, Detail: "its workers have died"}, time.Now()); result != nil {
		if concludeErr := run.Conclude(ctx, c.Store, record.Folder(), *result); !errors.Is(concludeErr, fs.ErrExist) {
			err = errors.Join(err, concludeErr)
		}
	}
	return err
}

// keepWorker runs a worker, and another if it is killed. That one takes up, or closes, the trial that was cut off.
func keepWorker(evicted context.Context, args []string) error {
	argv, err := process.Runner(args...)
	for tries := 0; err == nil && tries < 3; tries++ {
		cmd := exec.Command(argv[0], argv[1:]...)
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		child, err := process.Start(cmd)
		if err != nil {
			return err
		}
		child.TerminateWhen(evicted)
		// Its nodes stop by themselves, in the folders that the next attempt would take.
		if child.Wait().Signal() == 0 || backoff.Sleep(evicted, link.StopGrace+2*time.Second) != nil {
			break
		}
	}
	return err
}
