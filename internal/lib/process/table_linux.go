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
	threads, _ := os.ReadDir(tasks) // it may just have ended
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
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if p, ok := lookup(pid); ok {
				all = append(all, p)
			}
		}
	}
	return all
}

// lookup reads /proc/<pid>/stat; the fields are numbered as in proc(5).
func lookup(pid int) (info, bool) {
	data, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	stat := string(data)
	open, closing := strings.IndexByte(stat, '('), strings.LastIndexByte(stat, ')')
	fields := strings.Fields(stat[closing+1:])
	if open < 0 || len(fields) < 32 {
		return info{}, false
	}
	number := func(field int) uint64 {
		n, _ := strconv.ParseUint(fields[field-3], 10, 64)
		return n
	}
	return info{
		pid: pid, name: stat[open+1 : closing], parent: int(number(4)), group: int(number(5)),
		// A main thread that has left before the others also reads as a zombie.
		zombie:  fields[0] == "Z" && number(20) <= 1,
		started: number(22), caught: number(34),
		cpu: time.Duration(number(14)+number(15)+number(16)+number(17)) * time.Second / 100, resident: int64(number(24)) * int64(os.Getpagesize()),
	}, true
}
