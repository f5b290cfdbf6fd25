package process

import (
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// listsChildren reports whether the kernel was built with CONFIG_PROC_CHILDREN, as distributions' are.
var listsChildren = sync.OnceValue(func() bool {
	_, err := os.Stat("/proc/thread-self/children")
	return err == nil
})

// currentFamily reads only what it is asked for where it can, since hundreds of nodes may share a machine.
func currentFamily() family {
	if listsChildren() {
		return childrenOf
	}
	return wholeFamily()
}

func childrenOf(parent int) (children []info) {
	// The kernel's list can skip a child while another one ends, so it is read until it holds still.
	pids := map[int]bool{}
	var last []int
	for try := range 5 {
		listed := listChildren(parent)
		if try > 0 && slices.Equal(listed, last) {
			break
		}
		for _, pid := range listed {
			pids[pid] = true
		}
		last = listed
	}
	for _, pid := range slices.Sorted(maps.Keys(pids)) {
		if p, ok := lookup(pid); ok && p.parent == parent {
			children = append(children, p)
		}
	}
	return children
}

func listChildren(parent int) (pids []int) {
	tasks := "/proc/" + strconv.Itoa(parent) + "/task/"
	threads, _ := os.ReadDir(tasks) // It may just have ended.
	for _, thread := range threads {
		listed, _ := os.ReadFile(tasks + thread.Name() + "/children")
		for word := range strings.FieldsSeq(string(listed)) {
			pid, _ := strconv.Atoi(word)
			pids = append(pids, pid)
		}
	}
	return pids
}

func table() []info {
	entries, _ := os.ReadDir("/proc")
	var all []info
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if p, ok := lookup(pid); ok {
			all = append(all, p)
		}
	}
	return all
}

// The fields of /proc/<pid>/stat, numbered as in proc(5).
const (
	statState              = 3
	statParent             = 4
	statGroup              = 5
	statUserTime           = 14
	statSystemTime         = 15
	statChildrenUserTime   = 16
	statChildrenSystemTime = 17
	statThreads            = 20
	statStarted            = 22
	statResidentPages      = 24
	statCaughtSignals      = 34
)

// clockTick is the unit of the CPU times in /proc.
const clockTick = time.Second / 100

// lookup reads a process's row from /proc.
func lookup(pid int) (info, bool) {
	data, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	stat := string(data)
	// The name is in parentheses, and may itself hold spaces and parentheses. The state comes next.
	nameStart := strings.IndexByte(stat, '(')
	nameEnd := strings.LastIndexByte(stat, ')')
	fields := strings.Fields(stat[nameEnd+1:])
	if nameStart < 0 || len(fields) <= statCaughtSignals-statState {
		return info{}, false
	}
	number := func(field int) uint64 {
		n, _ := strconv.ParseUint(fields[field-statState], 10, 64)
		return n
	}
	ticks := number(statUserTime) + number(statSystemTime) + number(statChildrenUserTime) + number(statChildrenSystemTime)
	return info{
		pid:    pid,
		name:   stat[nameStart+1 : nameEnd],
		parent: int(number(statParent)),
		group:  int(number(statGroup)),
		// A main thread that has left before the others also reads as a zombie.
		zombie:   fields[0] == "Z" && number(statThreads) <= 1,
		started:  number(statStarted),
		caught:   number(statCaughtSignals),
		cpu:      time.Duration(ticks) * clockTick,
		resident: int64(number(statResidentPages)) * int64(os.Getpagesize()),
	}, true
}
