//go:build unix

package process

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

func newSession() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

func newTerminalSession() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true, Setctty: true}
}

func kill(pid int, sig syscall.Signal) error { return syscall.Kill(pid, sig) }

func signalName(sig syscall.Signal) string { return unix.SignalName(sig) }

// SignalNumber returns this system's number for a name such as USR1.
func SignalNumber(name string) syscall.Signal { return unix.SignalNum("SIG" + name) }

// TryLock locks f until every copy of it is closed, and reports whether it could.
func TryLock(f *os.File) (bool, error) {
	err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return false, nil
	}
	return err == nil, err
}

// IsPrivateDir reports whether path is a real folder that only this user can enter.
func IsPrivateDir(path string) bool {
	var stat unix.Stat_t
	if err := unix.Lstat(path, &stat); err != nil {
		return false
	}
	isFolder := stat.Mode&unix.S_IFMT == unix.S_IFDIR
	return isFolder && int(stat.Uid) == os.Getuid() && stat.Mode&0o077 == 0
}
