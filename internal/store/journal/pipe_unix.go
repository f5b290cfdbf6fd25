//go:build unix

package journal

import (
	"os"
	"syscall"
)

// unpolledPipe is os.Pipe outside Go's poller, which every write would wake even while nothing reads.
func unpolledPipe() (r, w *os.File, err error) {
	syscall.ForkLock.RLock() // Otherwise a child that starts now would inherit the pipe.
	defer syscall.ForkLock.RUnlock()
	var ends [2]int
	if err := syscall.Pipe(ends[:]); err != nil {
		return nil, nil, os.NewSyscallError("pipe", err)
	}
	syscall.CloseOnExec(ends[0])
	syscall.CloseOnExec(ends[1])
	return os.NewFile(uintptr(ends[0]), "log"), os.NewFile(uintptr(ends[1]), "log"), nil
}
