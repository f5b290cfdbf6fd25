//go:build e2e && linux

package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/sortie/sortie/test/testenv"
)

func TestHelloExample(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		testenv.Program(t, "python3")
		u.copyExample("hello")
		u.ok("run").says("held-out accuracy 0.9")
		if !strings.Contains(u.collected("work/model.json"), `"hidden"`) {
			t.Error("the model did not come home")
		}
	})
}

// frameworkFlags are those of a target whose jobs find a framework on this path.
func frameworkFlags(path string) []string {
	return []string{
		"--setup", "export PATH=" + path + ":$PATH",
		"--env", "GCE_METADATA_HOST=127.0.0.1:9",
		"--env", "JAX_PLATFORMS=cpu",
		"--env", "RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9",
		"--env", "OMP_NUM_THREADS=1",
	}
}

// withExample sets a user up to run an example in a framework's environment.
// Frameworks run only inside a rig or the simulator's machines, which have no route out: some probe cloud addresses.
func withExample(t *testing.T, kind, example, framework string) *user {
	u := newUser(t, kind, frameworkFlags(testenv.Tools(t, framework))...)
	u.copyExample(example)
	u.deliversRunner()
	return u
}

// withoutRaysDashboard spares a test the ten servers of Ray's own web pages, which cost more than all else that it does.
func (u *user) withoutRaysDashboard() {
	ray := testenv.Tools(u.t, "ray") + "/ray"
	const wrapper = `#!/bin/sh
case " $* " in *" --head "*) set -- "$@" --include-dashboard=false ;; esac
exec %s "$@"
`
	testenv.Write(u.t, u.hostPath(u.there), map[string]string{"bin/ray": fmt.Sprintf(wrapper, ray)})
	u.addTarget("there", frameworkFlags(u.there+"/bin:"+filepath.Dir(ray))...)
}

func TestPyTorchExampleTrainsOnSlurm(t *testing.T) {
	t.Parallel()
	u := withExample(t, "slurm", "pytorch", "torch")
	u.ok("run", "--gpus", "1")

	evaluate := exec.Command(testenv.Tools(t, "torch")+"/python", "train.py", "--evaluate", filepath.Join("sortie-runs", u.status().ID, "work", "model.pt"))
	evaluate.Dir = u.dir
	output, err := evaluate.Output()
	testenv.Must(t, err)
	accuracy, err := strconv.ParseFloat(strings.TrimPrefix(strings.TrimSpace(string(output)), "held-out accuracy "), 64)
	if t.Logf("the collected model scores %v", accuracy); err != nil || accuracy <= 0.9 {
		t.Fatalf("it scores %s", output)
	}
}

// Each of these asserts by itself a result that needs every process. They run one
// at a time, since each takes all the CPU that there is.
func TestDistributedExamples(t *testing.T) {
	t.Parallel()
	for _, example := range []struct{ name, framework, result string }{
		{"actor-learner", "torch", `learner/0 the return went from \d+ to \d+, with 4 actors`},
		{"pytorch-ddp", "torch", `accuracy [\d.]+ with 4 ranks`},
		{"tensorflow", "tensorflow", `(?s)(main/\d (chief|worker) 0 of 2 tasks fitted \[1.0, 2.0\].*){2}`},
		{"jax", "jax", `(?s)(process \d of 2 fitted \[1.0, 2.0\].*){2}`},
		{"ray", "ray", `pi is about 3.1\d, from 3 nodes`},
	} {
		on := []string{"login/local", "slurm"}
		if example.name == "actor-learner" {
			on = append(on, cloudKinds...)
		}
		for _, kind := range on {
			t.Run(example.name+"/"+kind, func(t *testing.T) {
				u := withExample(t, kind, example.name, example.framework)
				if example.framework == "ray" && kind != "slurm" { // On Slurm it starts just as it does for users.
					u.withoutRaysDashboard()
				}
				if s := u.ok("run"); !regexp.MustCompile(example.result).MatchString(s.out()) {
					t.Fatal(s)
				}
				v := u.status()
				if hosts := hostsOf(v); kind != "login/local" && len(hosts) < 2 {
					t.Errorf("it ran on %v alone", hosts)
				}
				u.leavesNoProcess(v.ID)
			})
		}
	}
}

func TestJobThatCallsTorchrun(t *testing.T) {
	t.Parallel()
	u := withExample(t, "slurm", "pytorch-ddp", "torch")
	u.job("{num_nodes: 2, resources: {cpus: 2, memory: 4GB}, run: torchrun --nproc-per-node 2 train.py}")
	u.ok("run").says("with 4 ranks")
}

func TestRayNeedsItsToken(t *testing.T) {
	t.Parallel()
	u := withExample(t, "login/local", "ray", "ray")
	u.withoutRaysDashboard()
	u.job(`{framework: ray, run: "ray status >/dev/null && ! RAY_AUTH_TOKEN=wrong timeout 20 ray status"}`)
	u.ok("run").says("oken")
}
