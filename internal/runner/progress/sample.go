package progress

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/pystack"
	"github.com/sortie/sortie/internal/plan"
)

// A member is a process that does some of the job's work.
type member struct {
	process.Row
	// owner is the job's process that it is, or descends from.
	owner plan.Process
}

// members leaves out the services, and whatever else the node runs for its own purposes.
func (w *Watcher) members() []member {
	rows := process.Descendants()
	children := w.Children()
	owners := map[int]*plan.Process{}
	var members []member
	for _, row := range rows {
		owner, isChild := children[row.PID]
		if row.Parent != os.Getpid() {
			owner = owners[row.Parent]
		} else if !isChild {
			owner = ownerOfOrphan(row.PID)
		}
		owners[row.PID] = owner
		if owner != nil {
			members = append(members, member{Row: row, owner: *owner})
		}
	}
	return members
}

// ownerOfOrphan goes by the variables that only the job's own processes are given.
func ownerOfOrphan(pid int) *plan.Process {
	variables := variablesOf(pid)
	index, err := strconv.Atoi(variables["SORTIE_INDEX"])
	if err != nil {
		return nil
	}
	return &plan.Process{Role: variables["SORTIE_ROLE"], Index: index}
}

// A sample is a process at one look.
type sample struct {
	place place
	// stillFor is how long it has been at that place.
	stillFor time.Duration
	cpu      time.Duration
	read     int64
	written  int64
	faults   int64
	// wakeUps counts the times that its main thread has gone to sleep.
	wakeUps int64
	// threadSwitches counts the times that its other threads have run. It is 0 unless some of those have the job's work to do.
	threadSwitches int64
	usesNCCL       bool
}

func (w *Watcher) sample(p member, cpuBefore time.Duration) sample {
	traffic := readProc(p.PID, "io")
	s := sample{
		cpu:     p.CPU,
		read:    numberAfter(traffic, "rchar:"),
		written: numberAfter(traffic, "wchar:"),
		faults:  faultsOf(p.PID),
		wakeUps: numberAfter(readProc(p.PID, "status"), "\nvoluntary_ctxt_switches:"),
	}
	// A process that has not run cannot be spinning, and its threads are many to go through.
	if s.cpu != cpuBefore {
		s.usesNCCL = slices.ContainsFunc(otherTasks(p.PID), task.isOfNCCL)
	}

	threads, err := w.stacks.Read(p.PID)
	if err != nil || len(threads) == 0 {
		return s
	}
	source := w.linesFor(p.PID)
	s.place = placeOf(sinceFork(threads[0]), source)
	isAtWork := func(t pystack.Thread) bool { return hasWork(t, source) }
	if s.place.mayWaitForThreads() && slices.ContainsFunc(threads[1:], isAtWork) {
		s.threadSwitches = switchesOf(p.PID)
	}
	return s
}

// readProc returns nothing for a process that has just ended.
func readProc(pid int, name string) string {
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
	return string(data)
}

// valueAfter returns the rest of the line that has a label.
func valueAfter(text, label string) string {
	_, rest, _ := strings.Cut(text, label)
	line, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(line)
}

func numberAfter(text, label string) int64 {
	number, _ := strconv.ParseInt(valueAfter(text, label), 10, 64)
	return number
}

func faultsOf(pid int) int64 {
	stat := readProc(pid, "stat")
	afterName := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	const minorFaults = 7
	if len(afterName) <= minorFaults {
		return 0
	}
	faults, _ := strconv.ParseInt(afterName[minorFaults], 10, 64)
	return faults
}

func variablesOf(pid int) map[string]string {
	variables := map[string]string{}
	for entry := range strings.SplitSeq(readProc(pid, "environ"), "\x00") {
		name, value, _ := strings.Cut(entry, "=")
		variables[name] = value
	}
	return variables
}
