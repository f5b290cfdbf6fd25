package process

import (
	"os"
	"time"
)

// A Row describes a live process.
type Row struct {
	PID    int
	Parent int
	Name   string
	// CPU includes that of the children that it has waited for. Only Linux gives it.
	CPU time.Duration
}

// Descendants lists the live processes below this one, each before its children.
func Descendants() []Row {
	w := walk{children: currentFamily(), seen: map[int]bool{}}
	for _, p := range w.children(os.Getpid()) {
		w.visit(p)
	}
	var rows []Row
	for _, p := range w.live {
		rows = append(rows, Row{PID: p.pid, Parent: p.parent, Name: p.name, CPU: p.cpu})
	}
	return rows
}
