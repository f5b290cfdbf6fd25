package leader

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/sortie/sortie/internal/env/gpu"
	"github.com/sortie/sortie/internal/env/provision"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/dir"
)

// resources are what the leader holds for the nodes of one attempt.
type resources struct {
	// lease is nil unless the leader has had to take GPUs itself.
	lease *gpu.Lease
}

func (r resources) release() {
	if r.lease != nil {
		r.lease.Release()
	}
}

// lockFiles must stay open for as long as any node lives.
func (r resources) lockFiles() []*os.File {
	if r.lease == nil {
		return nil
	}
	return r.lease.Files
}

// limit returns env with only the leased GPUs in sight.
func (r resources) limit(env shell.Environ) shell.Environ {
	if r.lease == nil || len(r.lease.GPUs) == 0 {
		return env
	}
	return gpu.LimitTo(env, r.lease.GPUs)
}

// prepare does what must come before the nodes start. It may settle the attempt.
// The caller releases the resources, also after an error.
func (a *attempt) prepare() (resources, error) {
	place, inPlace := a.inPlace()
	if a.Plan.Target.Traits.PlatformStartsNodes {
		a.events.add(run.Event{Kind: run.Waiting, Text: "waiting for its machines to be ready"})
	}
	if !inPlace { // Each node has a machine, and gets its own supplies.
		return resources{}, nil
	}

	held, err := a.acquireGPUs()
	if errors.Is(err, context.Canceled) {
		a.evict()
		return held, nil
	}
	if err != nil {
		return held, err
	}
	if !a.Plan.Target.Traits.PlatformStartsNodes { // Otherwise it starts once all of them have arrived.
		a.recordStart()
	}

	a.ensureSupplies(place.Store, held.limit(a.Env))
	if a.isSettled() {
		return held, nil
	}

	err = a.unpack(place)
	if a.evicted.Err() != nil {
		a.evict()
		return held, nil //nolint:nilerr // The eviction is why the unpacking stopped.
	}
	if err != nil {
		return held, fmt.Errorf("unpacking: %w", err)
	}
	return held, nil
}

func (a *attempt) recordStart() {
	_, requeues := a.Allocation.Job()
	a.events.add(run.Event{Kind: run.Started, Requeues: requeues})
}

// acquireGPUs waits for GPUs, where no scheduler hands them out. A guest has those of its hold.
func (a *attempt) acquireGPUs() (resources, error) {
	wanted, kind := a.Plan.GPUDemand()
	if wanted == 0 || a.Plan.Target.Traits.MayEvict || a.Plan.In != "" {
		return resources{}, nil
	}
	pool := gpu.OfType(gpu.List(a.evicted, a.Env), kind)
	lease, err := gpu.Request{
		LockDir:  gpu.LockDir,
		Pool:     pool,
		Count:    min(wanted, len(pool)),
		Loads:    func() []gpu.Load { return gpu.Loads(a.evicted, a.Env) },
		MayShare: a.Plan.Target.SharesGPUs(),
		Waiting:  func(why string) { a.events.add(run.Event{Kind: run.Waiting, Text: why}) },
	}.Acquire(a.evicted)
	if err != nil {
		return resources{}, err
	}
	return resources{lease: lease}, nil
}

// ensureSupplies builds what is missing, and settles the attempt if it cannot. The supplies
// may be the job's to build, or a purge may have come while it was queued.
func (a *attempt) ensureSupplies(shared dir.Store, env shell.Environ) {
	if provision.InPlace(a.ctx, a.Store, a.Plan) {
		return
	}
	a.events.add(run.Event{Kind: run.Stepped, Text: run.StepPrepare})

	err := provision.Ensure(a.evicted, shared, env, a.Plan, a.number)
	if a.evicted.Err() != nil {
		a.evict()
	} else if err != nil {
		a.settle(provision.Outcome(err))
	}
	process.StopAll(0)
}
