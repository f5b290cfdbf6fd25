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

// A Rig is a running cluster, with the nodes login, c1, c2 and g1.
type Rig struct{ Dir string }

// Script returns the path of one of this package's scripts.
func Script(name string) string { return filepath.Join(ownDir(), name) }

// ownDir asks Go, since a test that is built with -trimpath does not know where its source is.
var ownDir = sync.OnceValue(func() string {
	goMod, _ := exec.Command("go", "env", "GOMOD").Output() // or no script is found
	return filepath.Join(filepath.Dir(string(goMod)), "internal", "rig")
})

// Up starts a cluster. env holds the RIG_* settings that slurm-rig reads.
func Up(env ...string) (*Rig, error) {
	if runtime.GOOS != "linux" || os.Geteuid() != 0 || exec.Command(Script("slurm-rig"), "missing").Run() != nil {
		return nil, ErrUnavailable
	}
	dir, err := os.MkdirTemp("/var/tmp", "sortie-rig-")
	if err != nil {
		return nil, err
	}
	r := &Rig{dir}
	cmd := exec.Command(Script("slurm-rig"), "up", dir)
	cmd.Env = append(os.Environ(), env...)
	if output, err := cmd.CombinedOutput(); err != nil {
		return nil, errors.Join(fmt.Errorf("slurm-rig up: %w\n%s", err, output), r.Down())
	}
	return r, nil
}

// Down ends the cluster and all that runs on it.
func (r *Rig) Down() error {
	if output, err := exec.Command(Script("slurm-rig"), "down", r.Dir).CombinedOutput(); err != nil {
		return fmt.Errorf("slurm-rig down: %w\n%s", err, output)
	}
	return os.RemoveAll(r.Dir)
}

// SSHConfig is the file that lets ssh reach the host "login".
func (r *Rig) SSHConfig() string { return filepath.Join(r.Dir, "ssh", "config") }

// HostPath returns where this machine sees a path below the cluster's /home or /opt.
func (r *Rig) HostPath(path string) string { return filepath.Join(r.Dir, path) }

// Command returns a command that runs a script as root on a node.
func (r *Rig) Command(node, script string) *exec.Cmd {
	return exec.Command(Script("slurm-rig"), "exec", r.Dir, node, "bash", "-ec", script)
}
