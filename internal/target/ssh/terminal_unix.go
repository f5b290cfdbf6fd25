//go:build unix

package ssh

import (
	"os/exec"
	"syscall"
)

// keepFromTerminal stops ssh, and the ssh of a jump host, from asking on /dev/tty. Unlike BatchMode,
// this leaves the logins that need no terminal: an askpass program, or a second factor that is pushed to a phone.
func keepFromTerminal(ssh *exec.Cmd) { ssh.SysProcAttr = &syscall.SysProcAttr{Setsid: true} }
