package target

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/env/provision"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/cache"
)

// Compute nodes often have no internet, and a GPU should not wait for pip. So a
// run with supplies to get is submitted by a builder: a detached process here,
// which gets them first.

// start queues a staged run, or hands it to a builder, in which case there is no receipt yet.
func (s *Site) start(ctx context.Context, sub Submission, inDoubt bool) (run.Receipt, error) {
	if s.service != nil {
		return s.startMachines(ctx, sub, inDoubt)
	}
	if sub.Plan.BuildsAhead() {
		return run.Receipt{}, s.startBuilder(ctx, sub.Request)
	}
	return s.launch(ctx, sub.Request, inDoubt)
}

// startBuilder returns once the run has a builder. A second one loses the claim and exits.
func (s *Site) startBuilder(ctx context.Context, r backend.Request) error {
	folder := run.Folder(r.Key.Run)
	if err := store.PutJSON(ctx, s.store, folder.Request(), r); err != nil {
		return err
	}
	args := []string{
		"agent", "--root", strings.ReplaceAll(string(s.root), "$", "$$"), "--run", r.Key.Run,
		"--over-ssh=" + strconv.FormatBool(s.overSSH),
	}
	return s.host.Detach(ctx, s.root, r.Key, "builder", args, func() error {
		_, err := store.Read(ctx, s.store, folder.Builder())
		return err
	})
}

// RunAgent is the process that looks after a run while no client does.
func (s *Site) RunAgent(stopped context.Context, p *plan.Plan) error {
	if p.BuildsAhead() {
		return s.build(stopped, p, run.Key{Run: p.ID})
	}
	return s.keep(stopped, p.ID)
}

// build is the builder. It records any failure as the run's result.
func (s *Site) build(stopped context.Context, p *plan.Plan, k run.Key) error {
	ctx, folder := context.WithoutCancel(stopped), run.Folder(p.ID)
	release, err := cache.Hold(ctx, s.root, folder.Builder())
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer release()

	// A cancel may come through another login node, from which no signal reaches here.
	building, stop := context.WithCancel(stopped)
	defer stop()
	cancelled := func() bool {
		cancelled, _ := run.IsCancelled(ctx, s.store, folder) // it is asked again
		return cancelled
	}
	go func() {
		for !cancelled() && backoff.Sleep(building, time.Second) == nil {
			continue
		}
		stop()
	}()

	var request backend.Request
	if err = store.GetJSON(ctx, s.store, folder.Request(), &request); err == nil {
		err = provision.Ensure(building, s.root, s.host.JobEnv, p, 0)
		process.StopAll(0)
	}
	if err == nil && building.Err() == nil {
		if _, err = s.launch(ctx, request, false); err == nil && cancelled() {
			return s.backend.Release(ctx, k)
		}
		if err == nil || errors.Is(err, backend.ErrUnknownOutcome) { // whoever looks next finds out
			return err
		}
	}
	outcome := run.Imposed(run.ReasonCancelled, "cancelled")
	if building.Err() == nil {
		outcome = provision.Outcome(err)
	}
	return run.Conclude(ctx, s.store, folder, run.Result{Outcome: outcome, Time: time.Now()})
}

// status is the backend's, except for runs that are with their builders.
func (s *Site) status(ctx context.Context, keys []run.Key) (map[run.Key]run.Status, error) {
	if s.isBucket() {
		return s.backend.Status(ctx, keys)
	}
	abandoned := map[run.Key]bool{}
	keys = slices.DeleteFunc(slices.Clone(keys), func(k run.Key) bool {
		if k.Native != "" {
			return false
		}
		builder, alive := cache.HolderOf(ctx, s.root, run.Folder(k.Run).Builder())
		abandoned[k] = builder.Host != "" && !builder.Released
		return alive
	})
	statuses, err := s.backend.Status(ctx, keys)
	if err == nil && s.config.Traits.HasLoginNode {
		err = s.withholdVerdicts(ctx, statuses)
	}
	for k, status := range statuses {
		if abandoned[k] && status.Phase == run.PhaseAbsent {
			statuses[k] = run.Status{Phase: run.PhaseEnded, Detail: "its build was killed; if the site forbids builds on login nodes, set `build: job` in the target"}
		}
	}
	return statuses, err
}
