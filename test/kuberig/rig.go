// Package kuberig gives tests a real, disposable Kubernetes cluster of two nodes. The script kube-rig describes it.
package kuberig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/sortie/sortie/test/testenv"
)

// What the cluster has for its ordinary user.
const (
	Namespace = "lab"
	// Claim is ReadWriteMany. ToolsClaim is read-only, and has testenv.Prefix.
	Claim      = "shared"
	ToolsClaim = "tools"
	// BareImage has only BusyBox. Image adds bash and a C library.
	BareImage = "localhost/busybox:1"
	Image     = "localhost/bash:1"
	// Host is the address at which pods reach the ports in RIG_EXPOSE.
	Host = "10.78.0.1"
)

// ErrUnavailable marks a machine that cannot run a rig.
var ErrUnavailable = errors.New("a Kubernetes cluster, which takes root on Debian, " +
	"control groups of version 1, and what `.ci/install release` adds")

// A Rig is a running cluster, with the nodes n1 and g1.
type Rig struct{ Dir string }

const programs = testenv.Prefix + "/kubernetes"

var script = testenv.RigScript{
	Path:        "test/kuberig/kube-rig",
	Env:         []string{"RIG_KUBERNETES=" + programs, "RIG_TOOLS=" + testenv.Prefix},
	Unavailable: ErrUnavailable,
}

// Up starts a cluster. env holds the RIG_* settings that kube-rig reads.
func Up(env ...string) (*Rig, error) {
	dir, err := script.Up(env)
	if err != nil {
		return nil, err
	}
	return &Rig{Dir: dir}, nil
}

// Down ends the cluster and all that runs on it.
func (r *Rig) Down() error { return script.Down(r.Dir) }

// Kubeconfig is the file of the user who has the role `edit` in Namespace, and nothing else.
func (r *Rig) Kubeconfig() string { return filepath.Join(r.Dir, "alice.kubeconfig") }

// Volume is where this machine sees Claim.
func (r *Rig) Volume() string { return filepath.Join(r.Dir, "volume") }

// Kubectl returns a call of kubectl by that user.
func (r *Rig) Kubectl(args ...string) *exec.Cmd { return r.kubectl(r.Kubeconfig(), args) }

// Admin returns a call of kubectl by one who may do anything.
func (r *Rig) Admin(args ...string) *exec.Cmd {
	return r.kubectl(filepath.Join(r.Dir, "admin.kubeconfig"), args)
}

func (r *Rig) kubectl(kubeconfig string, args []string) *exec.Cmd {
	flags := []string{"--kubeconfig", kubeconfig, "--cache-dir", filepath.Join(r.Dir, "run", "cache")}
	return exec.Command(programs+"/bin/kubectl", append(flags, args...)...)
}

// SignalKubelet sends a node's kubelet a signal. After STOP, the node's pods live on, and the cluster hears nothing of them.
func (r *Rig) SignalKubelet(node, signal string) error {
	pid, err := os.ReadFile(filepath.Join(r.Dir, "run", node, "kubelet.pid"))
	if err != nil {
		return err
	}
	return script.Command("exec", r.Dir, node, "busybox", "kill", "-"+signal, strings.TrimSpace(string(pid))).Run()
}

// Tag gives an image another name on every node.
func (r *Rig) Tag(image, name string) error {
	for _, node := range []string{"n1", "g1"} {
		tag := script.Command("exec", r.Dir, node, "ctr", "-n", "k8s.io", "images", "tag", image, name)
		if output, err := tag.CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, output)
		}
	}
	return nil
}
