//go:build e2e && prerelease && linux

package e2e

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/sortie/sortie/test/testenv"
)

func TestRayOnTPUs(t *testing.T) {
	t.Parallel()
	// The example's own job, less what it would download.
	prepare := func(t *testing.T, edits ...string) *user {
		u := withExample(t, "gce", "ray-tpu", "ray")
		u.withoutRaysDashboard()
		job, err := os.ReadFile(u.dir + "/sortie.yaml")
		testenv.Must(t, err)
		u.job(strings.NewReplacer(append(edits, "num_nodes: 4", "num_nodes: 2", "pip install", "true")...).Replace(string(job)))
		return u
	}
	t.Run("a worker is preempted with no client running", func(t *testing.T) {
		u := prepare(t, "--rounds 20", "--rounds 20 --pause 600")
		id := u.submit()
		u.awaitLog("round 1 done", 1)
		v := u.status()
		if v.Attempt != 1 {
			t.Fatalf("an attempt ended before the preemption: %s", u.try("logs", "--attempt", "1", "--tail", "8"))
		}
		u.cloud.Preempt(v.NativeID+"-2", 0)
		u.awaitResult(id)
		u.leavesNothingBilled()
		u.ok("logs", "--attempt", "2").says("starting at round 1", "the slope is 3.000, from 2 TPU hosts")
		equal(t, "attempts", u.ended("succeeded exited").Attempt, 2)
		u.ok("status").says("node 1 of worker was preempted")
	})
	t.Run("the head is a TPU", func(t *testing.T) {
		prepare(t, "{cpus: 2}", "{accelerators: tpu-v5litepod-4}").ok("run").says("the slope is 3.000, from 3 TPU hosts")
	})
	t.Run("Ray's crash on a Spot machine is no preemption", func(t *testing.T) {
		u := withExample(t, "gce", "ray-tpu", "ray")
		u.withoutRaysDashboard()
		u.job(`{framework: ray, resources: {use_spot: true}, run: echo up; sleep 600}`)
		id := u.submit()
		u.awaitLog("up\n", 1)
		u.kill(id, syscall.SIGKILL, "/raylet/raylet")
		u.awaitResult(id)
		u.ended("failed node-lost")
		u.ok("status").says("`ray start` on", "exited unexpectedly")
	})
}
