package kubernetes

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
)

// This file is what a runner does inside a pod.

const indexVariable = "JOB_COMPLETION_INDEX"

func join(ctx context.Context, start backend.StartInfo) (backend.Position, error) {
	p := start.Plan
	env := shell.Current()
	worker, number, err := findNode(p, start.Placement, env[indexVariable])
	if err != nil {
		return backend.Position{}, err
	}

	interval := time.Second
	if p.Target.Traits.DiskDiesWithRun { // Each call to a bucket is billed.
		interval = 3 * time.Second
	}
	own := seat{store: start.Store, folder: run.Folder(p.ID), machine: worker*len(p.Nodes()) + number}
	earlierPods, err := own.occupy(ctx, env[podVariable], interval, leaveAtOnce)
	if err != nil {
		return backend.Position{}, err
	}

	kills := &memoryKills{store: start.Store, key: fmt.Sprintf("%s/killed.%d", own.folder.Launch(), worker), count: countMemoryKills}
	kills.seen = kills.count()
	if number > 0 {
		go kills.report(ctx)
	}
	return backend.Position{
		Allocation:     allocation{OneHost: backend.OneHost{Native: jobName(p.ID)}, earlierPods: earlierPods, kills: kills},
		Env:            jobVariables(env, p, p.Nodes()[number].Role),
		Worker:         worker,
		Node:           number,
		StopGrace:      jobGrace(p),
		UnfinishedCode: exitUnfinished,
	}, nil
}

// findNode returns the worker and the node that a Job's pod with this index is.
func findNode(p *plan.Plan, placement, index string) (worker, number int, err error) {
	var first, count, at int
	_, err = fmt.Sscanf(placement+","+index, "%d,%d,%d", &first, &count, &at)
	if err != nil || first < 0 || count < 1 || first+count > len(p.Nodes()) || at < 0 {
		return 0, 0, fmt.Errorf("the plan has no pod %q among the nodes %q", index, placement)
	}
	return at / count, first + at%count, nil
}

// leaveAtOnce ends the pod. The runner is its first process, so the kernel kills all others, and nothing more is written.
func leaveAtOnce() {
	fmt.Fprintf(os.Stderr, "sortie: another pod has replaced %s, which stops\n", os.Getenv(podVariable))
	os.Exit(exitUnfinished)
}

// driverFolder is where GKE mounts a GPU's driver.
const driverFolder = "/usr/local/nvidia"

// jobVariables returns what a pod's own variables lack for a job.
func jobVariables(env shell.Environ, p *plan.Plan, role *plan.Role) shell.Environ {
	env = env.Without(podVariable)
	if _, err := os.Stat(driverFolder); err == nil {
		env["PATH"] += ":" + driverFolder + "/bin"
		env["LD_LIBRARY_PATH"] = strings.TrimPrefix(env["LD_LIBRARY_PATH"]+":"+driverFolder+"/lib64", ":")
	}

	// A pod sees all of its node's cores, and a thread for each would be throttled to a crawl.
	threads := max(1, shapeOf(p, role).CPUs/max(1, role.ProcsPerNode))
	return shell.Environ{"OMP_NUM_THREADS": strconv.Itoa(threads)}.With(env)
}

// allocation implements backend.Allocation.
type allocation struct {
	backend.OneHost
	earlierPods int
	kills       *memoryKills
}

// Job implements backend.Allocation.
func (a allocation) Job() (string, int) { return a.Native, a.earlierPods }

// Verdict implements backend.Allocation. A pod cannot ask why it was sent TERM, but can see a kill for memory.
func (a allocation) Verdict(ctx context.Context) run.Reason {
	if a.kills.haveHappened(ctx) {
		return run.ReasonOutOfMemory
	}
	return ""
}

// memoryKills follows the processes that the kernel kills in one worker's pods for want of memory.
type memoryKills struct {
	// The other pods tell the leader of theirs under key.
	store store.Store
	key   string
	// count returns how many this pod has had, and seen is how many of them are dealt with.
	count func() int
	seen  int
}

// areNew reports whether this pod has had any since the last call.
func (k *memoryKills) areNew() bool {
	earlier := k.seen
	k.seen = k.count()
	return k.seen > earlier
}

// report tells the leader of this pod's, sooner than the leader judges the attempt.
func (k *memoryKills) report(ctx context.Context) {
	for backoff.Sleep(ctx, 250*time.Millisecond) == nil {
		if k.areNew() {
			_ = k.store.Put(ctx, k.key, store.Bytes(nil)) // Without it, the run fails for signal 9.
		}
	}
}

// haveHappened reports whether any pod has had one since the last call.
func (k *memoryKills) haveHappened(ctx context.Context) bool {
	isReported, _ := store.Exists(ctx, k.store, k.key)
	if isReported {
		_ = k.store.Delete(ctx, k.key) // If it stays, the next attempt's kill is taken for one too.
	}
	return k.areNew() || isReported
}

var killCounter = text.Pattern(`(?m)^oom_kill (\d+)$`)

// countMemoryKills reads the container's control group, of either version.
func countMemoryKills() int {
	for _, file := range []string{"/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"} {
		content, _ := os.ReadFile(file)
		if match := killCounter().FindSubmatch(content); match != nil {
			count, _ := strconv.Atoi(string(match[1]))
			return count
		}
	}
	return 0
}
