package progress

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/sortie/sortie/internal/lib/pystack"
	"github.com/sortie/sortie/internal/lib/text"
)

var poolFiles = text.Pattern(`/(concurrent/futures/thread|multiprocessing/pool)\.py$`)

// hasWork reports whether a thread runs the user's code or a pool's task, and does not wait.
// The threads that libraries start for themselves wake up in a job that hangs too.
func hasWork(frames pystack.Thread, source linesOf) bool {
	isUsers := slices.ContainsFunc(frames, func(f pystack.Frame) bool { return !isInstalled(f.File) })
	isPools := slices.ContainsFunc(frames[:len(frames)-1], func(f pystack.Frame) bool { return poolFiles().MatchString(f.File) })
	return (isUsers || isPools) && placeOf(frames, source).wait == noWait
}

// A task is a thread as the kernel knows it.
type task struct{ id, name string }

// otherTasks lists a process's threads, less the main one.
func otherTasks(pid int) []task {
	entries, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid)) // It may just have ended.
	var tasks []task
	for _, entry := range entries {
		if id := entry.Name(); id != strconv.Itoa(pid) {
			tasks = append(tasks, task{id: id, name: strings.ToLower(readProc(pid, "task/"+id+"/comm"))})
		}
	}
	return tasks
}

// isOfNCCL goes by the names of the threads that PyTorch starts for it. The library itself is always loaded.
func (t task) isOfNCCL() bool { return strings.Contains(t.name, "nccl") }

var pollingTasks = text.Pattern(`nccl|gloo|cuda|tcpstore`)

// switchesOf counts the times that a process's other threads have run, less those that poll for as long as it lives.
func switchesOf(pid int) (switches int64) {
	for _, t := range otherTasks(pid) {
		if pollingTasks().MatchString(t.name) {
			continue
		}
		status := readProc(pid, "task/"+t.id+"/status")
		switches += numberAfter(status, "\nvoluntary_ctxt_switches:")
		switches += numberAfter(status, "\nnonvoluntary_ctxt_switches:")
	}
	return switches
}
