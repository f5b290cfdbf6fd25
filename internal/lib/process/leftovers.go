package process

import (
	"fmt"
	"slices"
)

// LeftBy returns the command lines of the topmost processes that these children left running in their groups.
// The children must have ended.
func LeftBy(ended []*Child) []string {
	if len(ended) == 0 {
		return nil
	}
	left := map[int]info{}
	hasChild := map[int]bool{}
	var order []info
	for _, pid := range descendants(ended) {
		p, ok := lookup(pid)
		if ok && p.isInGroupOf(ended) {
			left[pid] = p
			hasChild[p.parent] = true
			order = append(order, p)
		}
	}
	// A shell that was forked for `( a; b ) &` says less than the program that it waits for.
	isWrapper := func(p info) bool { return hasChild[p.pid] && slices.Contains(shells, p.name) }
	var commands []string
	for _, p := range order {
		parent, parentIsLeft := left[p.parent]
		isTopmost := !parentIsLeft || isWrapper(parent)
		if isTopmost && !isWrapper(p) {
			commands = append(commands, fmt.Sprintf("`%s` (process %d)", commandLine(p), p.pid))
		}
	}
	return commands
}
