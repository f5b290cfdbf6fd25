package process

import (
	"slices"
	"strconv"
)

// LeftBy returns the command lines of the topmost processes that these children, which have ended, left running in their groups.
func LeftBy(ended []*Child) (commands []string) {
	if len(ended) == 0 {
		return nil
	}
	left := map[int]info{}
	var order []int
	for _, pid := range descendants(ended) {
		p, ok := lookup(pid)
		if ok && slices.ContainsFunc(ended, func(c *Child) bool { return c.PID == p.group }) {
			left[pid] = p
			order = append(order, pid)
		}
	}
	// A shell that was forked for `( a; b ) &` says less than the program that it waits for.
	hasChild := map[int]bool{}
	for _, p := range left {
		hasChild[p.parent] = true
	}
	isWrapper := func(p info) bool { return hasChild[p.pid] && slices.Contains(shells, p.name) }
	for _, pid := range order {
		p := left[pid]
		if parent, isLeft := left[p.parent]; !isWrapper(p) && (!isLeft || isWrapper(parent)) {
			commands = append(commands, "`"+commandLine(p)+"` (process "+strconv.Itoa(pid)+")")
		}
	}
	return commands
}
