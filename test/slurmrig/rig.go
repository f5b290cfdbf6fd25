// Package slurmrig gives tests a real, disposable Slurm cluster: sshd, munge and Slurm
// in namespaces of their own. The script slurm-rig describes it.
package slurmrig

import (
	"errors"
	"os/exec"
	"path/filepath"

	"github.com/sortie/sortie/test/testenv"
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

var script = testenv.RigScript{Path: "test/slurmrig/slurm-rig", Unavailable: ErrUnavailable}

// Up starts a cluster. env holds the RIG_* settings that slurm-rig reads.
func Up(env ...string) (*Rig, error) {
	dir, err := script.Up(env)
	if err != nil {
		return nil, err
	}
	return &Rig{Dir: dir}, nil
}

// Down ends the cluster and all that runs on it.
func (r *Rig) Down() error { return script.Down(r.Dir) }

// SSHConfig is the file that lets ssh reach the host "login".
func (r *Rig) SSHConfig() string { return filepath.Join(r.Dir, "ssh", "config") }

// HostPath returns where this machine sees a path below the cluster's /home, /opt or /scratch.
func (r *Rig) HostPath(path string) string { return filepath.Join(r.Dir, path) }

// Command returns a command that runs shell commands as root on a node.
func (r *Rig) Command(node, commands string) *exec.Cmd {
	return script.Command("exec", r.Dir, node, "bash", "-ec", commands)
}
