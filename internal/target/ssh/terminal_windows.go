package ssh

import (
	"os"
	"os/exec"
	"slices"
)

// keepFromTerminal stops ssh from asking on a console that nobody sees. An askpass program may still ask.
func keepFromTerminal(ssh *exec.Cmd) {
	if os.Getenv("SSH_ASKPASS") == "" {
		ssh.Args = slices.Insert(ssh.Args, 1, "-o", "BatchMode=yes")
	}
}
