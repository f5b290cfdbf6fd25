package runner

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/hold"
	"github.com/sortie/sortie/internal/runner/leader"
	"github.com/sortie/sortie/internal/runner/link"
	"github.com/sortie/sortie/internal/runner/sweep"
	"github.com/sortie/sortie/internal/store/dir"
)

// runLeader leads a run, or works on a sweep, where the store is a folder.
func runLeader(evicted context.Context, j job) (int, error) {
	j = j.inResolvedFolder()
	position, err := j.join(context.WithoutCancel(evicted))
	if err != nil {
		return 0, err
	}
	config := j.leaderConfig(position, j.args.evictionGrace)
	if j.plan.Hold != nil {
		config.Host = hold.NewHost(dir.Store(j.args.root), j.plan, j.args.flags)
	}

	switch {
	case j.plan.Sweep == nil:
		return leader.Run(evicted, config)
	case j.args.worker != noWorker: // runWorkers has started this process, and is the job.
		config.Allocation = backend.OneHost{Native: strconv.Itoa(os.Getppid())}
		config.Worker = j.args.worker
	case !j.plan.Target.Traits.QueuesTrials:
		return 0, runWorkers(evicted, config, j.args.flags)
	}
	worker := sweep.Worker{Config: config, Tasks: position.Workers}
	err = worker.Run(evicted)
	return worker.ExitCode(context.WithoutCancel(evicted)), err
}

// inResolvedFolder returns the job with a store that is a folder, by a path that has no links.
// The job's folder then has one path, whether a process follows links to it or sees it in a container.
func (j job) inResolvedFolder() job {
	if resolved, err := filepath.EvalSymlinks(j.args.root); err == nil {
		j.args.root = resolved
	}
	j.store = dir.Store(j.args.root)
	return j
}

// runWorkers runs a sweep where no scheduler does. Each worker is a process,
// since a leader answers for all that descends from it.
func runWorkers(evicted context.Context, c leader.Config, flags []string) error {
	owns, err := leader.Claim(context.WithoutCancel(evicted), c)
	if !owns {
		return err
	}

	var workers errgroup.Group
	for worker := range c.Plan.Workers() {
		args := append([]string{"lead", "--worker", strconv.Itoa(worker)}, flags...)
		workers.Go(func() error { return keepWorker(evicted, args) })
	}
	err = workers.Wait()
	process.StopAll(0)

	// Nobody else is left to end the sweep, so that is done after an error too.
	return errors.Join(err, concludeSweep(evicted, c))
}

// concludeSweep ends a sweep whose workers have all gone, unless one of them has ended it.
func concludeSweep(evicted context.Context, c leader.Config) error {
	ctx := context.WithoutCancel(evicted)
	record, err := run.Read(ctx, c.Store, c.Plan.ID)
	if err != nil {
		return err
	}
	if evicted.Err() != nil {
		record.Cancelled = true
	}

	_, result := run.Fold(record, run.Status{Phase: run.PhaseEnded, Detail: "its workers have died"}, time.Now())
	if result == nil {
		return nil
	}
	return run.EnsureConcluded(ctx, c.Store, record.Folder(), *result)
}

// keepWorker runs a worker, and another if it is killed. That one takes up, or closes, the trial that was cut off.
func keepWorker(evicted context.Context, args []string) error {
	argv, err := process.Runner(args...)
	if err != nil {
		return err
	}
	for range 3 {
		cmd := exec.Command(argv[0], argv[1:]...)
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		child, err := process.Start(cmd)
		if err != nil {
			return err
		}
		child.TerminateWhen(evicted)
		if child.Wait().Signal() == 0 {
			break
		}

		// Its nodes stop by themselves, in the folders that the next attempt would take.
		if backoff.Sleep(evicted, link.StopGrace+2*time.Second) != nil {
			break
		}
	}
	return nil //nolint:nilerr // A sleep that is cut short means TERM, which is no failure.
}
