// Package slurmrig gives tests a real, disposable Slurm cluster: sshd, munge and Slurm
// in namespaces of their own. The script slurm-rig describes it.
package slurmrig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
)

// User is the ordinary user that tests log in as, and UID is its id.
const (
	User = "alice"
	UID  = 4242
)

// ErrUnavailable marks a machine that cannot run a rig.
var ErrUnavailable = errors.New("a test cluster, which takes root on Debian and the packages that .ci/install adds")

// A Rig is a running cluster, with the nodes login, c1, c2 and g1. One with a RIG_SITE also has g2.
type Rig struct{ Dir string }

// Script returns the path of one of this package's scripts.
func Script(name string) string { return filepath.Join(sourceDir(), name) }

// sourceDir asks Go for this package's folder, since a test that is built with -trimpath does not know it.
var sourceDir = sync.OnceValue(func() string {
	goMod, _ := exec.Command("go", "env", "GOMOD").Output() // Up reports a script that it cannot find.
	return filepath.Join(filepath.Dir(string(goMod)), "test", "slurmrig")
})

// rigCommand returns a call of the script slurm-rig.
func rigCommand(args ...string) *exec.Cmd { return exec.Command(Script("slurm-rig"), args...) }

// checkMachine returns ErrUnavailable if this machine cannot run a rig.
func checkMachine() error {
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		return ErrUnavailable
	}

	// A script that is not where it should be must fail the tests, and not skip them.
	if _, err := os.Stat(Script("slurm-rig")); err != nil {
		return fmt.Errorf("finding the rig's script: %w", err)
	}
	if err := rigCommand("missing").Run(); err != nil {
		return ErrUnavailable
	}
	return nil
}

// Up starts a cluster. env holds the RIG_* settings that slurm-rig reads.
func Up(env ...string) (*Rig, error) {
	if err := checkMachine(); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("/var/tmp", "sortie-rig-")
	if err != nil {
		return nil, err
	}

	r := &Rig{Dir: dir}
	cmd := rigCommand("up", dir)
	cmd.Env = append(os.Environ(), env...)
	if output, err := cmd.CombinedOutput(); err != nil {
		downErr := r.Down() // A part of the cluster may have started.
		return nil, errors.Join(fmt.Errorf("slurm-rig up: %w\n%s", err, output), downErr)
	}
	return r, nil
}

// Down ends the cluster and all that runs on it.
func (r *Rig) Down() error {
	if output, err := rigCommand("down", r.Dir).CombinedOutput(); err != nil {
		return fmt.Errorf("slurm-rig down: %w\n%s", err, output)
	}
	return os.RemoveAll(r.Dir)
}

// SSHConfig is the file that lets ssh reach the host "login".
func (r *Rig) SSHConfig() string { return filepath.Join(r.Dir, "ssh", "config") }

// HostPath returns where this machine sees a path below the cluster's /home, /opt or /scratch.
func (r *Rig) HostPath(path string) string { return filepath.Join(r.Dir, path) }

// Command returns a command that runs a script as root on a node.
func (r *Rig) Command(node, script string) *exec.Cmd {
	return rigCommand("exec", r.Dir, node, "bash", "-ec", script)
}
