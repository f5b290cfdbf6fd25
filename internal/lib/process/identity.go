package process

import "syscall"

// An Identity names one process for good, though its pid will be reused.
type Identity struct {
	PID     int    `json:"pid"`
	Started uint64 `json:"started"`
	Boot    string `json:"boot,omitempty"`
}

func (p info) identity() Identity { return Identity{PID: p.pid, Started: p.started, Boot: bootID()} }

// Identify returns the identity of a process, and whether it is alive.
func Identify(pid int) (Identity, bool) {
	p, ok := lookup(pid)
	return Identity{PID: pid, Started: p.started, Boot: bootID()}, ok && !p.zombie
}

// Alive reports whether that very process still runs.
func (id Identity) Alive() bool {
	now, alive := Identify(id.PID)
	return alive && now == id
}

// isListed reports whether the process is still in the system's table, if only as a zombie.
func (id Identity) isListed() bool {
	now, _ := Identify(id.PID)
	return now == id
}

// Terminate sends TERM to that very process, if it still runs.
func (id Identity) Terminate() error {
	if !id.Alive() {
		return nil
	}
	if err := kill(id.PID, syscall.SIGTERM); err != nil && id.Alive() {
		return err
	}
	return nil
}

// resume lets that very process go on, if it was stopped.
func (id Identity) resume() {
	if id.Alive() {
		_ = kill(id.PID, SignalNumber("CONT")) // It may just have ended.
	}
}
