//go:build e2e && linux

package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/test/fakegoogle"
	"github.com/sortie/sortie/test/testenv"
)

// swarm is a VM and two Spot TPUs, which also makes a keeper.
const swarm = `
roles:
  head: {primary: true, run: '%s'}
  worker: {num_nodes: 2, resources: {accelerators: tpu-v2-8, use_spot: true}, run: echo up; exec sleep 600}
`

func inParallel(t *testing.T, name string, test func(t *testing.T, u *user), targetFlags ...string) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		test(t, newUser(t, "gce", targetFlags...))
	})
}

// awaitResult waits for the run's end with no client running.
func (u *user) awaitResult(id string) {
	u.t.Helper()
	u.eventually("the run has ended", func() bool {
		_, err := os.Stat(u.hostPath(u.root + "/" + run.Folder(id).Result()))
		return err == nil || u.stored(run.Folder(id).Result()) > 0
	})
}

func TestMachines(t *testing.T) {
	t.Parallel()
	inParallel(t, "each host of a slice has its index", func(t *testing.T, u *user) {
		u.job(`{num_nodes: 2, resources: {accelerators: tpu-v4-16}, run: 'h=$(hostname); echo $SORTIE_NODE_RANK/$SORTIE_NUM_NODES ${h#*-*-}'}`)
		equal(t, "the output", sortedLines(u.ok("run").out()), "main/0 0/4 0-w-0\nmain/1 1/4 0-w-1\nmain/2 2/4 2-w-0\nmain/3 3/4 2-w-1\n")
		u.try("run", "--gpus", "tpu-v5e-8").exits(125).says("has 2 hosts", "tpu_hosts: 2")
		u.job(`{resources: {accelerators: tpu-v5e-8, tpu_hosts: 2}, run: echo $SORTIE_INDEX}`)
		equal(t, "the output", sortedLines(u.ok("run").out()), "main/0 0\nmain/1 1\n")
	})
	inParallel(t, "the job is an ordinary user with sudo", func(_ *testing.T, u *user) {
		u.ok("run", "--gpus", "1", "--", "id -un; sudo -n id -u; nvidia-smi | wc -l; python -c 'print(3)'").prints("sortie\n0\n1\n3\n")
	})
	inParallel(t, "a failed setup step is named", func(_ *testing.T, u *user) {
		u.job(fmt.Sprintf(swarm, "true") + `setup: [echo fine, '[ $SORTIE_NODE_RANK = 0 ] || ls /no/such/wheel']`)
		u.try("run").exits(2).says("node 1 of worker on sortie-", "`setup: [ $SORTIE_NODE_RANK = 0 ] || ls /no/such/wheel` exited with 2", "ls: cannot access '/no/such/wheel'")
		u.ok("status").says("last lines of worker/1", "No such file")
	})
	inParallel(t, "an image runs", func(t *testing.T, u *user) {
		u.addTarget("there", "--engine", "apptainer", "--setup", "PATH="+testenv.Tools(t, "apptainer")+":$PATH")
		u.saveImage("image.tar", busybox(t, "one", "amd64"))
		u.addToImage("systemctl", `[ $1 != daemon-reload ] || cat /run/systemd/system/google-shutdown-scripts.service.d/*.conf >`+u.there+"/order")
		u.ok("run", "--image", "image.tar", "--", "echo $IMAGE; touch made $SORTIE_OUTPUT/out").prints("one\n").says("collected 2 files")
		order, _ := os.ReadFile(u.there + "/order")
		equal(t, "the shutdown script's order", string(order), "[Unit]\nAfter=docker.service containerd.service\n")
	})
}

func TestPreemption(t *testing.T) {
	t.Parallel()
	const head = `echo $SORTIE_ATTEMPT >> attempts; echo up; [ $SORTIE_ATTEMPT != 1 ] || sleep 600`
	start := func(u *user, settings string) (id, machines string) {
		u.job(fmt.Sprintf(swarm, head) + settings)
		id = u.submit()
		u.awaitLog("up", 3)
		return id, u.status().NativeID
	}
	inParallel(t, "of the head", func(t *testing.T, u *user) {
		id, machines := start(u, "resume: true\nresources: {use_spot: true}")
		u.cloud.Preempt(machines+"-0", fakegoogle.Grace)
		u.awaitResult(id)
		u.ok("collect")
		equal(t, "the file that both attempts wrote", u.collected("work/attempts"), "1\n2\n")
	})
	inParallel(t, "of a run that does not resume", func(_ *testing.T, u *user) {
		id, machines := start(u, "")
		u.cloud.Preempt(machines+"-1", fakegoogle.Grace)
		u.awaitResult(id)
		u.leavesNothingBilled()
		u.ended("failed preempted")
	})
	inParallel(t, "of the head of a run that does not resume", func(_ *testing.T, u *user) {
		id, machines := start(u, "resources: {use_spot: true}")
		u.cloud.Preempt(machines+"-0", 0)
		u.awaitResult(id)
		u.leavesNothingBilled()
		u.ended("failed preempted")
	})
	inParallel(t, "with no keeper", func(t *testing.T, u *user) {
		_, machines := start(u, "resume: true")
		u.ok("check").says("only while `sortie wait` runs", "suspended queued resources stay")
		equal(t, "machines", len(u.cloud.Exist()), 3)
		u.cloud.Preempt(machines+"-1", 0)
		u.eventually("it says what it needs", func() bool { return strings.Contains(u.status().Message, "while `sortie wait` runs") })
		u.ok("wait")
		equal(t, "attempts", u.status().Attempt, 2)
	}, "--keeper", "none")
}

// Every test's user also checks this at its end. Here no client runs after the submit.
func TestNothingIsLeftBilling(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, run, settings, want string
		tpus                      int
	}{
		{"success", "true", "", "succeeded exited", 2},
		{"failure", "false", "", "failed exited", 2},
		{"time limit", "sleep 600", "resources: {time: 3s}", "failed time-limit", 2},
		{"failed setup", "true", "setup: exit 1", "failed setup-failed", 2},
		{"no capacity in time", "true", "", "failed setup-failed", 1},
	} {
		for _, keeper := range []string{"vm", "none"} {
			inParallel(t, c.name+", keeper "+keeper, func(_ *testing.T, u *user) {
				u.cloud.Set(func(s *fakegoogle.Settings) { s.TPUs = c.tpus })
				job, want := fmt.Sprintf(swarm, c.run)+c.settings, c.want
				if c.tpus < 2 {
					job += "limits: {queue: 3s, arrival: " + map[string]string{"vm": "5m", "none": "10s"}[keeper] + "}"
					want = map[string]string{"vm": want, "none": "failed node-lost"}[keeper]
				}
				u.job(job)
				u.awaitResult(u.submit())
				u.leavesNothingBilled()
				if v := u.ended(want); c.tpus < 2 && keeper == "vm" && !strings.Contains(v.Message, "no capacity came within 3s") {
					u.t.Error(v.Message)
				}
			}, "--keeper", keeper)
		}
	}
	inParallel(t, "cancel", func(_ *testing.T, u *user) {
		u.job(fmt.Sprintf(swarm, "echo up; sleep 600"))
		u.submit()
		u.awaitLog("up", 3)
		u.ok("cancel")
		u.leavesNothingBilled()
	})
	inParallel(t, "cancel while a TPU cannot be deleted", func(t *testing.T, u *user) {
		u.cloud.Set(func(s *fakegoogle.Settings) { s.Provisioning = true })
		u.submit("--gpus", "tpu-v2-8", "--", "touch", u.there+"/ran")
		u.eventually("it is being provisioned", func() bool { return strings.Contains(u.status().Message, "Google is starting") })
		u.ok("cancel")
		u.ok("ls").says("the TPU sortie-", "is still there")
		u.cloud.Set(func(s *fakegoogle.Settings) { s.Provisioning = false })
		u.leavesNothingBilled()
		if _, err := os.Stat(u.there + "/ran"); err == nil {
			t.Error("it ran")
		}
	})
	inParallel(t, "a failed submit whose machines the user cannot delete", func(_ *testing.T, u *user) {
		u.job(fmt.Sprintf(swarm, "true"))
		u.cloud.Set(func(s *fakegoogle.Settings) {
			s.Intercept = func(id, caller string) fakegoogle.Fault {
				if caller == fakegoogle.User && (id == "compute.instances.delete" || strings.HasSuffix(id, "queuedResources.create")) {
					return 400
				}
				return 0
			}
		})
		u.try("run").exits(125).says("may still be billed")
		u.leavesNothingBilled()
		u.ended("failed setup-failed")
	})
	inParallel(t, "a runner that cannot start", func(_ *testing.T, u *user) {
		u.job("run: 'true'")
		u.ok("run")
		for name := range u.cloud.Objects(u.root + "/bin/") {
			u.cloud.AddBucket(ownBucket, fakegoogle.Number, map[string]string{strings.TrimPrefix(name, ownBucket+"/"): "#!/bin/sh\necho broken runner; exit 1"})
		}
		u.skipsPauses()
		u.try("run", "-d", "--gpus", "tpu-v2-8").exits(125).says("the runner never started", "-keeper", "broken runner")
		u.addTarget("there", "--keeper", "none")
		u.submit("--gpus", "tpu-v2-8")
		u.leavesNothingBilled()
		u.ok("status").says("the runner never started", "broken runner")
	})
	inParallel(t, "a TPU whose runner is stuck", func(_ *testing.T, u *user) {
		// The timer is all that is left, so its machine's whole lifetime is made to pass at once.
		wait, expire := u.gate("expired")
		testenv.Write(u.t, u.there, map[string]string{"root/usr/local/bin/sleep": "#!/bin/sh\n[ $1 -gt 900 -a $1 != 3600 ] 2>/dev/null || exec /bin/sleep $1\n" + wait})
		id := u.submit("--gpus", "tpu-v2-8", "--", "echo up; sleep 600")
		u.awaitLog("up", 1)
		u.kill(id, syscall.SIGSTOP, runnerName()+" runner cloud")
		expire()
		u.leavesNothingBilled()
	}, "--keeper", "none")
}

func TestCreationIsAllOrNothing(t *testing.T) {
	t.Parallel()
	type step struct {
		method string
		n      int
	}
	// The keeper, then the head, then the two TPUs.
	for _, s := range []step{{"instances.insert", 1}, {"zoneOperations.get", 1}, {"instances.insert", 2}, {"queuedResources.create", 1}, {"queuedResources.create", 2}, {"operations.get", 2}} {
		inParallel(t, fmt.Sprint("an error at ", s), func(t *testing.T, u *user) {
			u.job(fmt.Sprintf(swarm, "true"))
			u.cloud.Set(once(s.method, s.n, 400))
			u.try("run").exits(125).says("cannot create the ")
			u.leavesNothingBilled()
			equal(t, "runs", len(u.list()), 0)
		})
		keeper := "none"
		if strings.Contains(s.method, "instances") || s.n == 1 && s.method != "queuedResources.create" {
			keeper = "vm"
		}
		inParallel(t, fmt.Sprint("a client killed at ", s), func(t *testing.T, u *user) {
			u.job(fmt.Sprintf(swarm, "true"))
			u.cloud.Set(once(s.method, s.n, fakegoogle.Hang))
			submit := u.start("run", "-d")
			u.eventually("it has got that far", func() bool { return u.called(s.method) >= s.n })
			testenv.Must(t, submit.cmd.Process.Kill())
			u.ok("gc", "--on", "there")
			u.leavesNothingBilled()
		}, "--keeper", keeper)
	}
	inParallel(t, "a refusal after the leader has begun", func(t *testing.T, u *user) {
		u.job(fmt.Sprintf(swarm, "true"))
		var writes int
		var refused time.Time
		u.cloud.Set(func(s *fakegoogle.Settings) {
			s.Intercept = func(method, caller string) fakegoogle.Fault {
				switch isTPU := strings.HasSuffix(method, "queuedResources.create"); {
				case isTPU && writes < 5: // the keeper makes the first two
					return 429
				case isTPU:
					refused = time.Now()
					return 400
				case isMachinesWrite(method, caller) && time.Since(refused) < 3*time.Second: // so that its last words come late
					return 503
				case isMachinesWrite(method, caller):
					writes++
				}
				return fakegoogle.NoFault
			}
		})
		u.try("run").exits(125).says("the TPU")
		u.cloud.Set(func(*fakegoogle.Settings) { equal(t, "whether it got as far as the refusal", !refused.IsZero(), true) })
		u.leavesNothingBilled()
		equal(t, "what is left of the run", u.stored("runs"), 0)
	})
	inParallel(t, "a lost reply", func(_ *testing.T, u *user) {
		u.job(fmt.Sprintf(swarm, "true"))
		u.cloud.Set(once("queuedResources.create", 1, fakegoogle.LoseReply))
		u.ok("run")
	})
	inParallel(t, "quota or capacity", func(_ *testing.T, u *user) {
		u.job(fmt.Sprintf(swarm, "true"))
		u.cloud.Set(func(s *fakegoogle.Settings) { s.Quotas["TPUS"] = 1 })
		u.try("run").exits(125).says("could not get the TPU", "quota is too small")
		u.leavesNothingBilled()
		u.cloud.Set(func(s *fakegoogle.Settings) { s.Quotas, s.GPUs = nil, 0 })
		u.try("run", "--gpus", "1").exits(125).says("could not get the VM", "Google has no capacity")
	})
}

func TestStraysAreFlaggedAndOnlyTheyAreDeleted(t *testing.T) {
	t.Parallel()
	u := newUser(t, "gce")
	u.cloud.Set(func(s *fakegoogle.Settings) {
		s.Intercept = func(id, caller string) fakegoogle.Fault {
			if id == "compute.instances.delete" && caller == fakegoogle.Account {
				return 403
			}
			return 0
		}
	})
	wait, finish := u.gate("finish") // a submit that finds the result would delete the machine itself
	ended := u.submit("--", wait)
	finish()
	u.awaitResult(ended)
	live := u.submit("--", "sleep 600")
	others := []string{"sortie-" + ended + "-0-clone", "sortie-" + ended + "-5", "workstation"}
	u.cloud.AddIdleVM(others[0], google.Labels("gs://"+u.root, ended))
	u.cloud.AddIdleVM(others[1], google.Labels("gs://a-colleagues/sortie", ended))
	u.cloud.AddIdleVM(others[2], nil)

	stray := "the VM sortie-" + ended + "-0 is still there"
	u.ok("status", ended).says(stray, "sortie gc")
	u.ok("ls").says(stray)
	u.ok("gc", "--on", "there").says("deleted sortie-" + ended + "-0, ")
	want := slices.Sorted(slices.Values(append(others, "sortie-"+live+"-0")))
	u.eventually("only the stray has gone", func() bool { return slices.Equal(u.cloud.Exist(), want) })
	time.Sleep(time.Second)
	equal(t, "what is left", fmt.Sprint(u.cloud.Exist()), fmt.Sprint(want))
	for _, name := range others {
		u.cloud.DeleteMachine(name)
	}
}

func TestGCESaysWhatItWouldRefuse(t *testing.T) {
	t.Parallel()
	u := newUser(t, "gce")
	u.cloud.Set(func(s *fakegoogle.Settings) {
		s.Denied[fakegoogle.User] = []string{"tpu.nodes.create"}
		s.Quotas = map[string]int{"NVIDIA_T4_GPUS": 1, "GPUS_ALL_REGIONS": 0, "IN_USE_ADDRESSES": 4}
	})
	u.cloud.Revoke(fakegoogle.DefaultAccount)
	u.cloud.Grant(fakegoogle.DefaultAccount, machineRoles[:2]...)
	u.job(`
run: "true"
resume: true
roles:
  a: {resources: {accelerators: tpu-v2-9}}
  b: {resources: {accelerators: tpu-v3-8, runtime_version: old}}
  c: {resources: {accelerators: "T4:2", use_spot: true}}
  d: {resources: {accelerators: H100, use_spot: true}}
  e: {resources: {accelerators: H100}}`)
	const account = "gcloud projects add-iam-policy-binding lab --member serviceAccount:123456789-compute@developer.gserviceaccount.com --role "
	u.finds(nil, "error cloud-permission-denied you lack tpu.nodes.create",
		"error cloud-permission-denied "+account+"roles/tpu.admin", "error cloud-permission-denied "+account+"roles/iam.serviceAccountUser",
		"error cloud-request-invalid it offers tpu-v2-8, tpu-v3-8, tpu-v5litepod-4, tpu-v5litepod-8, tpu-v4-16", "error cloud-request-invalid set runtime_version to one of tpu-ubuntu2204-base",
		"error cloud-quota GPUS_ALL_REGIONS", "error cloud-quota needs 6 of the quota IN_USE_ADDRESSES", "error cloud-request-invalid only as Spot",
		"error cloud-quota needs 2 of the quota NVIDIA_T4_GPUS", "error cloud-request-invalid has no a3-highgpu-1g")
	u.changedNothing()

	u.cloud.Set(func(s *fakegoogle.Settings) { s.Denied, s.PrivateAccess = nil, true })
	u.cloud.Grant(fakegoogle.DefaultAccount, machineRoles...)
	u.addTarget("there", "--subnet", "private", "--internal-ips", "--boot-image", "ours", "--runtime-version", "v2-alpha-tpuv5-lite")
	u.job(fmt.Sprintf(swarm, "true"))
	s := u.ok("check")
	if s.says("regions/us-central1/subnetworks/private", "projects/lab/global/images/ours", `"runtimeVersion": "v2-alpha-tpuv5-lite"`); strings.Contains(s.out(), "ONE_TO_ONE_NAT") || strings.Contains(s.out(), "enableExternalIps") {
		t.Error(s)
	}
	u.ok("run")
}
