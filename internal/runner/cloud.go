package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/leader"
	"github.com/sortie/sortie/internal/runner/node"
	"github.com/sortie/sortie/internal/runner/sweep"
	"github.com/sortie/sortie/internal/store"
)

// runInCloud is what starts on each of a run's machines. Node 0's leads, and the others follow.
func runInCloud(evicted context.Context, kind backend.Kind, s store.Store, p *plan.Plan, a arguments) (int, error) {
	ctx, lingers := context.WithoutCancel(evicted), p.Target.Traits.MachinesLinger
	seat, err := kind.Enter(ctx, backend.Arrival{Plan: p, Store: s, Placement: a.placement})
	if seat.Allocation == nil {
		return 0, err
	}
	native, _ := seat.Allocation.Job()
	worker, number, env := seat.Worker, seat.Node, seat.Env
	config := leader.Config{Store: s, StoreFlags: a.storeFlags(), Plan: p, Worker: worker, Allocation: seat.Allocation, Env: env, EvictionGrace: seat.StopGrace}
	switch {
	case err != nil:
		fault := problem.First(err)
		result := run.Result{Outcome: run.Imposed(run.ReasonSetupFailed, "%s; %s", fault.Message, fault.Fix), Time: time.Now()}
		if err = run.Conclude(ctx, s, run.Folder(p.ID), result); errors.Is(err, fs.ErrExist) {
			err = nil
		}
	case number > 0:
		return 0, node.Follower{Store: s, Launcher: node.Launcher{Plan: p, Env: env}, Worker: worker, Number: number, Native: native}.Run(evicted)
	case p.Sweep == nil:
		_, err = leader.Run(evicted, config)
	default:
		w := &sweep.Worker{Config: config}
		if err := cmp.Or(w.Run(evicted), evicted.Err()); err != nil {
			return 1, err
		}
		if w.Dismiss(ctx); !lingers && worker == 0 { // its exit would end the job
			w.AwaitEnd(evicted)
		} else if ended, _ := store.Exists(ctx, s, run.Folder(p.ID).Result()); !ended || !lingers {
			return 0, nil
		}
	}
	record, readErr := run.Read(ctx, s, p.ID)
	switch {
	case problem.Has(readErr, problem.RunNotFound): // whoever removed it has freed its machines
		return 0, nil
	case readErr != nil || record.Result == nil && record.Key().Native == native:
		return 1, errors.Join(err, readErr)
	case lingers:
		site, err := a.site(siteOf(p))
		if err != nil {
			return 0, err
		}
		return 0, site.Release(ctx, p.ID)
	case record.Key().Native != native || record.Result.ExitCode == 0 || record.Result.Reason == run.ReasonCancelled:
		return 0, nil
	}
	// Vertex takes some codes for its own faults, and runs the whole job again. After 1 it
	// restarts only this container, which finds the result and says the same.
	fmt.Fprintf(os.Stderr, "sortie: run %s failed: %s\n", p.ID, record.Result.Message)
	return 1, nil
}
