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
	"github.com/sortie/sortie/internal/lib/trace"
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

var _ backend.PlaceChecker = Backend{}

func leaderArgs(root string, k run.Key) []string {
	return []string{"lead", "--root", root, "--run", k.Run}
}

// request returns a request that shows the command which starts the runner.
func request(root string, k run.Key) backend.Request {
	command := fmt.Sprintf("sortie %s %s\n", process.RunnerVerb, text.Quote(leaderArgs(root, k)...))
	return backend.Request{Key: k, Text: text.Raw(command)}
}

// Prepare implements backend.Backend.
func (b Backend) Prepare(ctx context.Context, p *plan.Plan, k run.Key) (backend.Request, problem.List) {
	var problems problem.List
	if p.WantsGPUs() {
		problems = checkGPUs(p, gpu.List(ctx, b.Host.Env))
	}
	return request(string(b.Store), k), problems
}

// Submit implements backend.Backend. It returns once the run has an owner.
func (b Backend) Submit(ctx context.Context, r backend.Request) (run.Receipt, error) {
	var owner run.Owner
	readOwner := func() error {
		var err error
		owner, err = b.readOwner(ctx, r.Key)
		return err
	}
	start := func() error {
		return b.Host.Detach(ctx, b.Store, r.Key, "runner", leaderArgs(string(b.Store), r.Key), readOwner)
	}

	call := trace.Begin(trace.Scheduler, "start", "run", r.Key.Run)
	err := fault.Write("Submit", r.Key.Run, backend.ErrUnknownOutcome, start)
	call.End(withoutLog(err), "pid", owner.Process.PID)
	return run.Receipt{Native: owner.Native}, err
}

// withoutLog returns what --debug may show of a failed start, whose error can quote the runner's log.
func withoutLog(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, backend.ErrUnknownOutcome):
		return backend.ErrUnknownOutcome
	}
	return errors.New("the runner did not start")
}

// readOwner returns the claim of the runner that has the run. It fails if that runner is on another host.
func (b Backend) readOwner(ctx context.Context, k run.Key) (run.Owner, error) {
	var owner run.Owner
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

// checkHost returns an error if a run was started on another host.
// Hosts that share a home folder do not share their processes.
func checkHost(id string, owner run.Owner) error {
	// Either sign will do, since a host may be renamed, or restarted.
	host, _ := os.Hostname()
	self, _ := process.Identify(os.Getpid())
	if owner.Host == host || owner.Process.Boot == self.Boot {
		return nil
	}
	return problem.Errorf(problem.WrongHost, "run %s was started on %s, and this is %s", id, owner.Host, host).
		WithFix("give the target a host name that always leads to one machine; "+
			"`sortie rm --force %s` forgets the run", id)
}

// Status implements backend.Backend.
func (b Backend) Status(ctx context.Context, keys []run.Key) (map[run.Key]run.Status, error) {
	if err := fault.Read("Status", "runs"); err != nil {
		return nil, err
	}

	statuses := map[run.Key]run.Status{}
	for _, k := range keys {
		owner, err := b.readOwner(ctx, k)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			statuses[k] = run.Status{Phase: run.PhaseAbsent}
		case problem.Has(err, problem.WrongHost):
			statuses[k] = run.Status{Phase: run.PhaseUnknown}
		case err != nil:
			return nil, err
		case owner.Process.Alive():
			statuses[k] = run.Status{Phase: run.PhaseRunning, Native: owner.Native}
		default:
			statuses[k] = b.statusWithoutRunner(k, owner)
		}
	}
	return statuses, nil
}

// statusWithoutRunner returns the status of a run whose runner is gone.
// It has not ended while its processes work on its files.
func (b Backend) statusWithoutRunner(k run.Key, owner run.Owner) run.Status {
	orphans := process.Marked(b.mark(k))
	if len(orphans) == 0 {
		return run.Status{Phase: run.PhaseAbsent, Detail: "the runner was killed, or its host restarted"}
	}

	const warning = "its runner was killed, and process %d goes on without a log; `sortie cancel %s` stops it"
	return run.Status{
		Phase:   run.PhaseRunning,
		Native:  owner.Native,
		Warning: fmt.Sprintf(warning, orphans[0].PID, k.Run),
	}
}

// mark returns the start of a variable that a run's processes have, and no others.
func (b Backend) mark(k run.Key) string {
	return "SORTIE_OUTPUT=" + b.Store.Path(run.Folder(k.Run).Root()) + string(os.PathSeparator)
}

// orphanGrace is how long processes without a runner have between TERM and KILL.
const orphanGrace = 5 * time.Second

// Release implements backend.Backend.
func (b Backend) Release(ctx context.Context, k run.Key) error {
	owner, err := b.readOwner(ctx, k)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}

	return fault.Write("Release", k.Run, backend.ErrUnknownOutcome, func() error {
		if owner.Process.Alive() {
			return terminate(k, owner.Process)
		}
		b.stopOrphans(ctx, k)
		return nil
	})
}

// terminate sends TERM to a runner, which then stops its job.
func terminate(k run.Key, runner process.Identity) error {
	call := trace.Begin(trace.Scheduler, "signal", "run", k.Run, "pid", runner.PID, "signal", "TERM")
	err := runner.Terminate()
	call.End(err)
	return err
}

// stopOrphans ends the processes that a killed runner has left.
func (b Backend) stopOrphans(ctx context.Context, k run.Key) {
	call := trace.Begin(trace.Scheduler, "stop-orphans", "run", k.Run)
	process.StopMarked(ctx, b.mark(k), orphanGrace)
	call.End(nil)
}
