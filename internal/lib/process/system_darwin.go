package process

import "golang.org/x/sys/unix"

const zombieState = 5 // SZOMB in sys/proc.h

func table() []info {
	procs, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	all := make([]info, len(procs))
	for i := range procs {
		all[i] = fromKernel(&procs[i])
	}
	return all
}

func lookup(pid int) (info, bool) {
	p, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return info{}, false
	}
	return fromKernel(p), true
}

// environment returns a process's arguments and then its variables, if it is this user's.
func environment(pid int) []byte {
	data, _ := unix.SysctlRaw("kern.procargs2", pid)
	return data
}

func fromKernel(p *unix.KinfoProc) info {
	return info{
		pid:     int(p.Proc.P_pid),
		parent:  int(p.Eproc.Ppid),
		group:   int(p.Eproc.Pgid),
		name:    unix.ByteSliceToString(p.Proc.P_comm[:]),
		started: uint64(p.Proc.P_starttime.Nano()),
		zombie:  p.Proc.P_stat == zombieState,
		caught:  uint64(p.Proc.P_sigcatch),
	}
}
