package process

import (
	"os"
	"slices"
	"strings"
	"syscall"
)

var shells = []string{"sh", "bash", "dash", "ash", "zsh", "ksh", "csh", "tcsh", "fish"}

// starters run other programs as a shell does, and catch signals that are not meant for them.
var starters = []string{"make", "gmake", "uv"}

// A Notice is a signal that was sent to one command.
type Notice struct {
	// Sent is how many processes got it.
	Sent int
	// held are the shells above those, and awaited the programs that the shells were waiting for.
	held, awaited []Identity
}

// Notify sends sig to the topmost processes, at or below root, that catch it and are not shells. A shell
// would die of it and take `python t.py | tee log` along; a data loader below would die too.
// srun counts as one, since it passes the signal to its tasks, unless the script traps that for itself.
//
// The shells above them are stopped until Resume or Terminate. So a script does not go on to its
// next line when a program that was cut short exits, whatever the shell and however deep the script.
func Notify(sig syscall.Signal, root *Child) (n Notice) {
	top, ok := lookup(root.PID)
	if !ok || top.parent != os.Getpid() {
		return n
	}
	children := currentFamily()
	scriptTraps := top.startsOthers() && top.catches(sig)
	var visit func(path []info)
	visit = func(path []info) {
		p := path[len(path)-1]
		if p.catches(sig) && !p.startsOthers() || p.relays(sig) && !scriptTraps {
			n.hold(path)
			n.send(p, sig)
			return
		}
		for _, child := range children(p.pid) {
			visit(append(slices.Clip(path), child))
		}
	}
	visit([]info{top})
	// With no such process, a script that traps the signal is the program.
	if n.Sent == 0 {
		n.Resume()
		n = Notice{}
		if top.catches(sig) && !strings.HasSuffix(top.name, "make") {
			n.send(top, sig)
		}
	}
	return n
}

func (p info) catches(sig syscall.Signal) bool { return p.caught&(1<<(sig-1)) != 0 }

// relays reports whether a process is an srun that would pass a signal on. It waits for signals with no handler,
// so the process table does not show that. On others, such as TERM, it kills its tasks.
func (p info) relays(sig syscall.Signal) bool {
	return p.name == "srun" && (sig == SignalNumber("USR1") || sig == SignalNumber("USR2"))
}

func (p info) startsOthers() bool {
	return slices.Contains(shells, interpreter(p)) || slices.Contains(starters, p.name)
}

func (n *Notice) send(p info, sig syscall.Signal) {
	if kill(p.pid, sig) == nil {
		n.Sent++
	}
}

// hold stops the shells on the way to a process.
func (n *Notice) hold(path []info) {
	var awaited *info
	for i, p := range path[:len(path)-1] {
		if p.startsOthers() {
			_ = kill(p.pid, SignalNumber("STOP")) // It may just have ended.
			n.held = append(n.held, p.identity())
			awaited = &path[i+1]
		}
	}
	if awaited != nil {
		n.awaited = append(n.awaited, awaited.identity())
	}
}

// IsPaused reports whether the programs have exited, so that only the held shells stand between the command and its next line.
func (n Notice) IsPaused() bool {
	return n.awaited != nil && !slices.ContainsFunc(n.awaited, Identity.Alive)
}

// Resume lets the held shells go on with their scripts.
func (n Notice) Resume() {
	for _, shell := range n.held {
		shell.resume()
	}
}

// Terminate lets the held shells end as they do on TERM.
func (n Notice) Terminate() {
	// The outermost is first, so that none sees the end of another before its own TERM.
	for _, shell := range n.held {
		_ = shell.Terminate()
		shell.resume()
	}
}
