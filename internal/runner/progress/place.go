package progress

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/pystack"
	"github.com/sortie/sortie/internal/lib/text"
)

// A wait is a way in which a thread is known to be waiting.
type wait int

const (
	noWait wait = iota
	// helping: it starts or serves the job's other processes, and polls whether they work or hang.
	helping
	// sleeping: it waits for a thread, a queue or the outside. Its process's other threads may be at work.
	sleeping
	// forLoader: it waits for a data loader's next batch.
	forLoader
	// forLock: it waits for a lock that some other thread holds.
	forLock
	// inExchange: it is in a collective that moves data, where a healthy loop may spend nearly all of its time.
	inExchange
	// spinning: it does nothing else until others come, however busy it looks.
	spinning
)

func (w wait) isOnJob() bool { return w >= forLoader }

func (w wait) maySpin() bool { return w >= inExchange }

// A place is where a main thread is. The zero value stands for a process whose stack cannot be read.
type place struct {
	// key changes when the thread moves. It leaves out the moves that are part of a wait.
	key      string
	isPython bool
	isImport bool
	wait     wait
	// words name the wait, as in "in all_reduce".
	words string
}

const inLoop = "in a loop"

// mayWaitForThreads is false where the main thread is known to wait for other processes.
func (p place) mayWaitForThreads() bool {
	return p.wait == noWait || p.wait == sleeping || p.wait == forLock || p.words == inLoop
}

// linesOf returns the lines of a frame's source file, or none.
type linesOf func(pystack.Frame) []string

func placeOf(frames pystack.Thread, source linesOf) place {
	p := place{isPython: true}
	frames = p.findWait(frames, source)
	p.key = fmt.Sprint(frames)
	p.isImport = slices.ContainsFunc(frames, func(f pystack.Frame) bool {
		return strings.HasPrefix(f.File, "<frozen importlib")
	})
	return p
}

// findWait sets the wait that the thread is in, if any, and returns the frames that lead to it.
func (p *place) findWait(frames pystack.Thread, source linesOf) pystack.Thread {
	for i, f := range frames {
		if p.wait, p.words = waitOfCall(f); p.wait != noWait {
			return frames[:i]
		}
		if isInstalled(f.File) {
			continue
		}
		if header, w := waitingLoop(source(f), f.Line); w != noWait {
			p.wait = w
			p.words = inLoop
			f.Line = header
			return append(slices.Clone(frames[:i]), f)
		}
	}

	outside := len(frames)
	for outside > 1 && isStandardWait(frames[outside-1]) {
		outside--
	}
	if outside < len(frames) && strings.Contains(frames[outside-1].File, "/asyncio/") {
		return frames[:outside] // Its tasks are on no stack, and it wakes up whenever one of them gets on.
	}
	if outside < len(frames) {
		p.wait = sleeping
		if entry := frames[outside].Function; entry == "acquire" || entry == "__enter__" {
			p.wait = forLock
			p.words = "for a lock"
		}
		return frames[:outside]
	}

	// A call into C leaves no frame, so only the line that makes it tells what it is.
	last := frames[len(frames)-1]
	p.wait, p.words = waitOfLine(lineAt(source(last), last.Line))
	return frames
}

// meetings are the collectives that move no data.
var meetings = []string{"barrier", "monitored_barrier", "init_process_group", "new_group", "destroy_process_group"}

// waitOfCall recognises the functions of libraries that do nothing but wait.
func waitOfCall(f pystack.Frame) (wait, string) {
	switch {
	case strings.HasSuffix(f.File, "torch/distributed/distributed_c10d.py") && slices.Contains(meetings, f.Function):
		return spinning, "in " + f.Function
	case strings.HasSuffix(f.File, "torch/distributed/distributed_c10d.py") && isCollective().MatchString(f.Function):
		return inExchange, "in " + f.Function
	case strings.HasSuffix(f.File, "torch/utils/data/dataloader.py") && f.Function == "_get_data":
		return forLoader, "for its data loader"
	case strings.HasSuffix(f.File, "torch/utils/file_baton.py") && f.Function == "wait":
		return forLock, "for the lock file of an extension's build"
	case strings.Contains(f.File, "/filelock/") && f.Function == "acquire":
		return forLock, "for a lock file"
	case isHelper(f):
		return helping, ""
	}
	return noWait, ""
}

var isCollective = text.Pattern(`^(all_|reduce|broadcast|gather|scatter|i?send|i?recv)`)

var helperFiles = text.Pattern(`torch/distributed/elastic/agent/|deepspeed/launcher/launch\.py$|` +
	`multiprocessing/(resource_tracker|forkserver)\.py$|/compile_worker/|` +
	`/wandb/sdk/service/|/ray/(dashboard|autoscaler|scripts|util/client/server|_private/(log_monitor|runtime_env))`)

// isHelper reports whether a frame belongs to a process that only starts or serves others.
func isHelper(f pystack.Frame) bool {
	isSpawner := strings.HasSuffix(f.File, "torch/multiprocessing/spawn.py") && f.Function == "join"
	return isSpawner || helperFiles().MatchString(f.File)
}

var standardWaits = text.Pattern(`/python3\.\d+/(threading|queue|selectors|subprocess|socketserver|` +
	`multiprocessing/(queues|connection|synchronize|popen_fork|pool)|concurrent/futures/_base)\.py$`)

func isStandardWait(f pystack.Frame) bool { return standardWaits().MatchString(f.File) }

var installed = text.Pattern(`/(site|dist)-packages/|/lib(64)?/python3\.\d+t?/|^<frozen `)

// isInstalled reports whether a file is a package's or Python's, and not the user's own.
func isInstalled(file string) bool { return installed().MatchString(file) }

// shortName shows a file from the job's folder, or from the top of the package that it is in.
func shortName(file, work string) string {
	if found := installed().FindAllStringIndex(file, -1); found != nil && path.IsAbs(file) {
		rest := file[found[len(found)-1][1]:]
		return strings.TrimPrefix(rest, "site-packages/")
	}
	return strings.TrimPrefix(file, work+"/")
}
