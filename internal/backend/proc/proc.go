// Package proc is the backend that starts the runner as a detached process on this host.
package proc

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/env/gpu"
	"github.com/sortie/sortie/internal/lib/fault"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
)

// Backend implements backend.Backend.
type Backend struct {
	Store dir.Store
	Host  *backend.Host
}

func leaderArgs(root string, k run.Key) []string {
	return []string{"lead", "--root", root, "--run", k.Run}
}

// request returns the request, which shows the command that starts the runner.
func request(root string, k run.Key) backend.Request {
	return backend.Request{Key: k, Text: text.Raw("sortie " + process.RunnerVerb + " " + text.Quote(leaderArgs(root, k)...) + "\n")}
}

// Prepare implements backend.Backend.
func (b Backend) Prepare(ctx context.Context, p *plan.Plan, k run.Key) (backend.Request, problem.List) {
	var problems problem.List
	if p.WantsGPUs() {
		problems = checkGPUs(p, gpu.List(ctx, b.Host.Env))
	}
	return request(string(b.Store), k), problems
}

func checkGPUs(p *plan.Plan, present []gpu.GPU) (problems problem.List) {
	wanted, kind := p.GPUDemand()
	pool := gpu.OfType(present, kind)
	const id = "gpu-not-visible"
	switch {
	case len(pool) == 0:
		return problem.List{problem.Warnf(id, "the job asks for %s, and nvidia-smi finds none on %s; it will run without", text.Count(wanted, "GPU"), p.Target.Name).
			WithFix("to use GPUs, pick another target with --on")}
	case len(pool) < wanted:
		problems.Add(problem.Warnf(id, "the job asks for %d GPUs, and %s has %d; its processes will share them", wanted, p.Target.Name, len(pool)).
			WithFix("ask for fewer, or pick another target with --on"))
	}
	if !gpu.IsType(pool[0].Name, kind) {
		problems.Add(problem.Warnf(id, "%s has no %s; the job will use its %s", p.Target.Name, kind, pool[0].Name).
			WithFix("leave the type out, or pick another target with --on"))
	}
	return problems
}

// Submit implements backend.Backend. It returns once the run has an owner.
func (b Backend) Submit(ctx context.Context, r backend.Request) (run.Receipt, error) {
	var owner run.Owner
	err := fault.Write("Submit", r.Key.Run, backend.ErrUnknownOutcome, func() error {
		return b.Host.Detach(ctx, b.Store, r.Key, "runner", leaderArgs(string(b.Store), r.Key), func() (err error) {
			owner, err = b.owner(ctx, r.Key)
			return err
		})
	})
	return run.Receipt{Native: owner.Native}, err
}

func (b Backend) owner(ctx context.Context, k run.Key) (owner run.Owner, err error) {
	if err := store.GetJSON(ctx, b.Store, run.Folder(k.Run).Owner(), &owner); err != nil {
		return owner, err
	}
	return owner, checkHost(k.Run, owner)
}

// CheckPlace implements backend.PlaceChecker.
func (Backend) CheckPlace(_ context.Context, record *run.Record) error {
	if record.Owner == nil || record.Result != nil {
		return nil
	}
	return checkHost(record.Plan.ID, *record.Owner)
}

// checkHost returns an error if a run was started on another host. Hosts that share a home folder do not share their processes.
func checkHost(id string, owner run.Owner) error {
	host, _ := os.Hostname()
	if self, _ := process.Identify(os.Getpid()); owner.Host != host && owner.Process.Boot != self.Boot {
		return problem.Errorf(problem.WrongHost, "run %s was started on %s, and this is %s", id, owner.Host, host).
			WithFix("give the target a host name that always leads to one machine; `sortie rm --force %s` forgets the run", id)
	}
	return nil
}

// mark is the start of a variable that a run's processes have, and no others.
func (b Backend) mark(k run.Key) string {
	return "SORTIE_OUTPUT=" + b.Store.Path(run.Folder(k.Run).Root()) + string(os.PathSeparator)
}

// withoutRunner is the status of a run whose runner is gone. It has not ended while its processes work on its files.
func (b Backend) withoutRunner(k run.Key, owner run.Owner) run.Status {
	left := process.Marked(b.mark(k))
	if left == nil {
		return run.Status{Phase: run.PhaseAbsent, Detail: "the runner was killed, or its host restarted"}
	}
	warning := fmt.Sprintf("its runner was killed, and process %d goes on without a log; `sortie cancel %s` stops it", left[0].PID, k.Run)
	return run.Status{Phase: run.PhaseRunning, Native: owner.Native, Warning: warning}
}

// Status implements backend.Backend.
func (b Backend) Status(ctx context.Context, keys []run.Key) (map[run.Key]run.Status, error) {
	if err := fault.Read("Status", "runs"); err != nil {
		return nil, err
	}
	statuses := map[run.Key]run.Status{}
	for _, k := range keys {
		switch owner, err := b.owner(ctx, k); {
		case errors.Is(err, fs.ErrNotExist):
			statuses[k] = run.Status{Phase: run.PhaseAbsent}
		case problem.Has(err, problem.WrongHost):
			statuses[k] = run.Status{Phase: run.PhaseUnknown}
		case err != nil:
			return nil, err
		case owner.Process.Alive():
			statuses[k] = run.Status{Phase: run.PhaseRunning, Native: owner.Native}
		default:
			statuses[k] = b.withoutRunner(k, owner)
		}
	}
	return statuses, nil
}

// orphanGrace is how long processes without a runner have between TERM and KILL.
const orphanGrace = 5 * time.Second

// Release implements backend.Backend.
func (b Backend) Release(ctx context.Context, k run.Key) error {
	owner, err := b.owner(ctx, k)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if !owner.Process.Alive() {
		process.StopMarked(ctx, b.mark(k), orphanGrace)
	}
	return fault.Write("Release", k.Run, backend.ErrUnknownOutcome, owner.Process.Terminate)
}
