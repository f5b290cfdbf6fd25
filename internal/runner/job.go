package runner

import (
	"context"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/sortie/sortie/internal/backend"
	kinds "github.com/sortie/sortie/internal/backend/all"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/leader"
	"github.com/sortie/sortie/internal/runner/link"
	"github.com/sortie/sortie/internal/runner/node"
	"github.com/sortie/sortie/internal/store"
	stores "github.com/sortie/sortie/internal/store/all"
	"github.com/sortie/sortie/internal/target"
)

// A job is the run that a verb works on, with the command line that named it.
type job struct {
	args  arguments
	store store.Store
	plan  *plan.Plan
	kind  backend.Kind
}

// onRun makes a verb of a function that works on a run. Its context ends when the runner is sent TERM.
func onRun(do func(evicted context.Context, j job) (int, error)) verb {
	return func(a arguments) (int, error) {
		surviveHangups()
		evicted, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
		defer stop()

		j, err := openJob(a)
		// A cloud's machine may start after its run has been removed. A failure would store a log in the run's place.
		isOnOwnMachine := stores.IsBucket(a.root) && (a.verb == "agent" || a.verb == "cloud")
		if isOnOwnMachine && problem.Has(err, problem.RunNotFound) {
			return 0, nil
		}
		if err != nil {
			return 0, err
		}
		if err := process.Adopt(); err != nil {
			return 0, err
		}
		return do(evicted, j)
	}
}

func openJob(a arguments) (job, error) {
	// Inside a container, the variables that lead to the store have yet to be set.
	if a.box != "" {
		if err := node.TakeOver(); err != nil {
			return job{}, err
		}
	}
	s, err := a.openStore()
	if err != nil {
		return job{}, err
	}
	p, err := run.ReadPlan(context.Background(), s, a.run)
	if err != nil {
		return job{}, err
	}
	kind, err := kinds.Get(p.Target.Kind)
	if err != nil {
		return job{}, err
	}
	return job{args: a, store: s, plan: p, kind: kind}, nil
}

// join asks the platform for this runner's place in the job.
func (j job) join(ctx context.Context) (backend.Position, error) {
	return j.kind.Join(ctx, backend.StartInfo{Plan: j.plan, Store: j.store, Placement: j.args.placement})
}

func (j job) leaderConfig(position backend.Position, evictionGrace time.Duration) leader.Config {
	return leader.Config{
		Store:         j.store,
		StoreFlags:    j.args.storeFlags(),
		Env:           position.Env,
		Plan:          j.plan,
		Worker:        position.Worker,
		Allocation:    position.Allocation,
		EvictionGrace: evictionGrace,
	}
}

// openSite opens the run's target, less its cache, which the plan has resolved already.
func (j job) openSite() (*target.Site, error) {
	t := j.plan.Target
	t.Cache = ""

	// The root has been resolved too, so a dollar sign in it is no variable.
	args := j.args
	if !stores.IsBucket(args.root) {
		args.root = strings.ReplaceAll(args.root, "$", "$$")
	}
	return args.openSite(t)
}

func runAgent(evicted context.Context, j job) (int, error) {
	site, err := j.openSite()
	if err != nil {
		return 0, err
	}
	site.LendStdin(os.Stdin)
	return 0, site.RunAgent(evicted, j.plan)
}

// runMachine runs one machine's nodes, and clears up after one that is killed.
func runMachine(evicted context.Context, j job) (int, error) {
	placement, err := j.args.operand()
	if err != nil {
		return 0, err
	}
	numbers, err := j.kind.OwnNodes(placement)
	if err != nil {
		return 0, err
	}

	// A guest may have fewer nodes than its hold has places.
	numbers = slices.DeleteFunc(numbers, func(number int) bool { return number >= len(j.plan.Nodes()) })

	// After an error, the nodes that did start are still waited for.
	children, err := node.Launcher{Plan: j.plan, Args: j.args.flags, Env: shell.Current()}.Start(numbers)
	// The scheduler may have signalled only this process. A run that can resume leaves that to its leader,
	// which hears of it too, and knows whether it is the start of a grace time.
	if leaderDecides := j.plan.Resume != nil && j.plan.In == ""; !leaderDecides {
		for _, child := range children {
			child.TerminateWhen(evicted)
		}
	}
	code := 0
	for _, child := range children {
		code = max(code, child.Wait().Code)
	}

	process.StopAll(0)
	for _, number := range numbers {
		node.ClearUp(j.plan, number)
	}
	return code, err
}

func runNode(evicted context.Context, j job) (int, error) {
	config := node.Config{
		Store:         j.store,
		Plan:          j.plan,
		Attempt:       j.args.attempt,
		Number:        j.args.node,
		Leader:        strings.Split(j.args.leader, ","),
		Key:           link.Key(os.Getenv(link.KeyVariable)),
		EvictionGrace: j.args.evictionGrace,
		Box:           j.args.box,
		CheckMachine:  j.kind.CheckMachine,
	}
	return 0, node.Start(evicted, config, j.args.flags)
}
