// Package progress tells a node's work from its waiting, and takes the stacks of its processes.
//
// Being busy is no proof of progress, since a rank that waits in NCCL spins. Being silent is no proof of a stall.
// So each process is judged by what has changed since the last look, in the light of where its main thread is.
package progress

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/env/gpu"
	"github.com/sortie/sortie/internal/lib/pystack"
	"github.com/sortie/sortie/internal/plan"
)

// A Watcher looks at the processes of one node. It is safe for concurrent use.
type Watcher struct {
	// Work is the job's working folder.
	Work string
	// Children maps the processes that the node has started to what they are in the job. Nil marks one that is no part of its work.
	Children func() map[int]*plan.Process
	// Traffic asks the node's GPUs what they are doing.
	Traffic func(context.Context) gpu.Traffic
	// Redact masks the credentials in a line of the user's code.
	Redact func(string) string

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
	var changes []change
	for _, p := range w.members() {
		then, isKnown := before[p.PID]
		now := w.sample(p, then.cpu)
		if isKnown && now.place.key == then.place.key {
			now.stillFor = then.stillFor + elapsed
		}
		w.last[p.PID] = now
		changes = append(changes, change{isNew: !isKnown, then: then, now: now, elapsed: elapsed})
	}
	if before == nil {
		return Progress
	}
	return judge(changes, sync.OnceValue(func() gpu.Traffic { return w.Traffic(ctx) }))
}

// judge asks for the GPUs' traffic only if the processes leave a doubt, since that starts a program.
func judge(changes []change, traffic func() gpu.Traffic) Verdict {
	if slices.ContainsFunc(changes, change.isProgress) {
		return Progress
	}
	// Beside Python, another program that only wakes up is a monitor. With no Python, it is the job.
	hasPython := slices.ContainsFunc(changes, func(c change) bool { return c.now.place.isPython })
	if !hasPython && slices.ContainsFunc(changes, change.hasWoken) {
		return Progress
	}

	verdict := Idle
	for _, c := range changes {
		switch {
		case c.maySpinForGPU() && traffic() == gpu.AtRest:
			verdict = Blocked
		case c.isBusyWithWork():
			return Progress
		case c.now.place.wait.isOnJob():
			verdict = Blocked
		}
	}
	// One call may keep a GPU at work for hours, while its process sleeps.
	if traffic() == gpu.Moving {
		return Progress
	}
	return verdict
}

// A change is how one process differs between two looks.
type change struct {
	isNew     bool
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
	case c.isNew || c.now.place.key != c.then.place.key:
		return true
	case c.now.threadSwitches != c.then.threadSwitches:
		return true
	case c.rate(c.then.written, c.now.written) >= leastWrittenPerSecond:
		return true
	case wait != spinning && c.rate(c.then.read, c.now.read) >= leastReadPerSecond:
		return true
	case wait == noWait && c.now.place.isImport:
		return c.now.stillFor < longestImport
	}
	// A loop may be found at its slowest line every time. Its thread still wakes up, unlike one that is stuck.
	return c.now.place.isPython && (wait == noWait || wait == inExchange) && c.hasWoken()
}

func (c change) hasWoken() bool { return c.now.wakeUps != c.then.wakeUps }

// isBusyWithWork reports whether the process has used the CPU, and is not known to do so while it waits.
func (c change) isBusyWithWork() bool {
	share := (c.now.cpu - c.then.cpu).Seconds() / c.elapsed.Seconds()
	return share >= leastCPUShare && !c.now.place.wait.maySpin()
}

// maySpinForGPU reports whether a busy process may only be waiting for a GPU, as it can at any line.
// A compiler is busy at one line too, but keeps touching new memory.
func (c change) maySpinForGPU() bool {
	return c.now.usesNCCL && c.isBusyWithWork() && c.rate(c.then.faults, c.now.faults) < leastFaultsPerSecond
}
