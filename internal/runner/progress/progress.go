// Package progress tells a node's work from its waiting, and takes the stacks of its processes.
//
// Being busy is no proof of progress, since a rank that waits in NCCL spins. Being silent is no proof of a stall.
// So each process is judged by what has changed since the last look, in the light of where its main thread is.
package progress

import (
	"context"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/lib/pystack"
	"github.com/sortie/sortie/internal/plan"
)

// A Watcher looks at the processes of one node. It is safe for concurrent use.
type Watcher struct {
	// Work is the job's working folder.
	Work string
	// Children maps the processes that the node has started to what they are in the job. Nil marks one that is no part of its work.
	Children func() map[int]*plan.Process
	// GPUsWork reports whether the node's GPUs may be moving data, which one that only waits does not.
	GPUsWork func(context.Context) bool

	mu      sync.Mutex
	stacks  pystack.Reader
	sources sources
	// last has the samples of the last look, by process id. It is nil if there is none to compare with.
	last map[int]sample
}

// A Verdict is what a look has found.
type Verdict int

// The verdicts, from the best to the worst.
const (
	// Progress: some process has got on with its work.
	Progress Verdict = iota
	// Idle: none has, but they may be waiting for something outside the job.
	Idle
	// Blocked: none has, and one waits for another part of the job.
	Blocked
)

// Forget drops the last look, for a caller that has seen progress by itself.
func (w *Watcher) Forget() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.last = nil
}

// Look compares the processes with how they were at the last look, which was elapsed ago.
// With none to compare with, it finds Progress.
func (w *Watcher) Look(ctx context.Context, elapsed time.Duration) Verdict {
	w.mu.Lock()
	defer w.mu.Unlock()

	before := w.last
	w.last = map[int]sample{}
	verdict := Idle
	hasProgress := before == nil
	gpusWork := sync.OnceValue(func() bool { return w.GPUsWork(ctx) })
	for _, p := range w.members() {
		now := w.sample(p)
		then, isKnown := before[p.PID]
		if isKnown && now.place.key == then.place.key {
			now.stillFor = then.stillFor + elapsed
		}
		w.last[p.PID] = now

		c := change{then: then, now: now, elapsed: elapsed}
		switch {
		case !isKnown || c.isProgress():
			hasProgress = true
		case c.maySpinForGPU() && usesNCCL(p.PID) && !gpusWork():
			verdict = Blocked
		case c.isBusyWithWork():
			hasProgress = true
		case now.place.wait.isOnJob():
			verdict = Blocked
		}
	}
	if hasProgress {
		return Progress
	}
	return verdict
}

// A change is how one process differs between two looks.
type change struct {
	then, now sample
	elapsed   time.Duration
}

// Below these rates lie the heartbeats and monitors that go on in a job that hangs.
const (
	leastWrittenPerSecond = 2 << 10
	leastReadPerSecond    = 64 << 10
	leastFaultsPerSecond  = 10
	leastCPUShare         = 0.05
)

// longestImport is how long one line of an import may take, on a shared filesystem at its worst.
const longestImport = 30 * time.Minute

func (c change) rate(then, now int64) float64 { return float64(now-then) / c.elapsed.Seconds() }

// isProgress reports whether something other than its use of the CPU shows that the process has got on.
func (c change) isProgress() bool {
	wait := c.now.place.wait
	switch {
	case c.now.place.key != c.then.place.key:
		return true
	case c.rate(c.then.written, c.now.written) >= leastWrittenPerSecond:
		return true
	case wait != spinning && c.rate(c.then.read, c.now.read) >= leastReadPerSecond:
		return true
	case wait == noWait && c.now.place.isImport:
		return c.now.stillFor < longestImport
	}
	// A loop may be found at its slowest line every time. Its thread still wakes up, unlike one that is stuck.
	return c.now.place.isPython && (wait == noWait || wait == inExchange) && c.now.wakeUps != c.then.wakeUps
}

// isBusyWithWork reports whether the process has used the CPU, and is not known to do so while it waits.
func (c change) isBusyWithWork() bool {
	share := (c.now.cpu - c.then.cpu).Seconds() / c.elapsed.Seconds()
	return share >= leastCPUShare && !c.now.place.wait.maySpin()
}

// maySpinForGPU reports whether a busy process may only be waiting for a GPU, as it can at any line.
// A compiler is busy at one line too, but keeps touching new memory.
func (c change) maySpinForGPU() bool {
	return c.isBusyWithWork() && c.rate(c.then.faults, c.now.faults) < leastFaultsPerSecond
}
