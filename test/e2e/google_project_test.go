//go:build e2e && linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/test/fakegoogle"
	"github.com/sortie/sortie/test/testenv"
)

// The tests in this file are of projects that are not set up as the docs say, and of what Google's images lack.

const grantToAccount = "gcloud projects add-iam-policy-binding lab --member serviceAccount:" + fakegoogle.DefaultAccount + " --role roles/"

// becomesMember leaves the user just the roles that the docs list, none of which can read the project's policy.
func (u *user) becomesMember() {
	u.cloud.AddBucket(ownBucket, fakegoogle.Number, nil)
	u.cloud.Revoke(fakegoogle.UserEmail)
	u.cloud.Grant(fakegoogle.UserEmail, "compute.instanceAdmin.v1", "tpu.admin", "iam.serviceAccountUser", "serviceusage.serviceUsageConsumer",
		"aiplatform.user", "logging.viewer")
	u.cloud.GrantOn(ownBucket, fakegoogle.UserEmail, "storage.objectAdmin", "storage.legacyBucketReader")
}

// addToImage gives every machine a script, ahead of any program of that name.
func (u *user) addToImage(name, script string) {
	testenv.Write(u.t, u.there, map[string]string{"root/usr/local/bin/" + name: "#!/bin/sh\n" + script})
}

// skipsPauses makes the startup script's pauses pass at once, but not its timers. It returns how long they would have taken.
func (u *user) skipsPauses() (total func() time.Duration) {
	ledger := u.there + "/pauses"
	u.addToImage("sleep", `[ "$1" -le 60 -a $(id -u) = 0 ] 2>/dev/null || exec /bin/sleep "$1"`+"\necho $1 >>"+ledger+"; exec /bin/sleep 0.02")
	return func() (sum time.Duration) {
		pauses, err := os.ReadFile(ledger)
		testenv.Must(u.t, err)
		for pause := range strings.FieldsSeq(string(pauses)) {
			seconds, _ := strconv.Atoi(pause)
			sum += time.Duration(seconds) * time.Second
		}
		return sum
	}
}

// setKey adds a key that `target add` has no flag for.
func (u *user) setKey(line string) {
	path := filepath.Join(u.home, "targets.yaml")
	file, err := os.ReadFile(path)
	testenv.Must(u.t, err)
	testenv.Must(u.t, os.WriteFile(path, []byte(strings.Replace(string(file), "    kind: ", "    "+line+"\n    kind: ", 1)), 0o600))
}

func (u *user) called(method string) int {
	return len(slices.DeleteFunc(u.cloud.Calls(), func(id string) bool { return !strings.HasSuffix(id, method) }))
}

// madeOnlyAKeeper checks that nothing costly was ever asked for, and that the keeper is gone.
func (u *user) madeOnlyAKeeper() {
	u.t.Helper()
	equal(u.t, "the VMs and TPUs that were asked for", fmt.Sprint(u.called("instances.insert"), u.called("queuedResources.create")), "1 0")
	u.leavesNothingBilled()
}

func (u *user) awaitState(state string) {
	u.t.Helper()
	u.eventually("a machine is "+state, func() bool { return strings.Contains(fmt.Sprint(u.cloud.States()), ":"+state) })
}

func TestAccountWithNoRoles(t *testing.T) {
	t.Parallel()
	inParallel(t, "is refused by the check, unless it inherits them", func(_ *testing.T, u *user) {
		u.cloud.Revoke(fakegoogle.DefaultAccount)
		u.try("run", "--gpus", "tpu-v2-8", "--", "true").exits(125).says(
			grantToAccount+"storage.objectAdmin", grantToAccount+"tpu.admin", grantToAccount+"compute.instanceAdmin.v1", "inherited_roles", "nothing was submitted")
		u.changedNothing()

		u.cloud.GrantOn(fakegoogle.Organisation, fakegoogle.DefaultAccount, machineRoles...)
		u.setKey("inherited_roles: true")
		u.ok("run", "--", "echo ran").prints("ran\n").says("for the keeper")
	})
	for _, accelerator := range []string{"T4", "tpu-v2-8"} {
		inParallel(t, "gets no "+accelerator+" where the user cannot read the policy", func(_ *testing.T, u *user) {
			u.becomesMember()
			u.cloud.Revoke(fakegoogle.DefaultAccount)
			u.skipsPauses()
			u.try("run", "-d", "--gpus", accelerator, "--", "true").exits(125).says(grantToAccount+"storage.objectAdmin", grantToAccount+"compute.instanceAdmin.v1")
			u.madeOnlyAKeeper()
		})
	}
	inParallel(t, "for TPUs gets none until it has one", func(_ *testing.T, u *user) {
		u.becomesMember()
		u.cloud.Revoke(fakegoogle.DefaultAccount)
		u.cloud.Grant(fakegoogle.DefaultAccount, machineRoles[:2]...)
		u.try("run", "-d", "--gpus", "tpu-v2-8", "--", "true").exits(125).says("lacks tpu.nodes.delete, tpu.nodes.get", grantToAccount+"tpu.admin")
		u.madeOnlyAKeeper()
		u.cloud.Grant(fakegoogle.DefaultAccount, "tpu.admin")
		u.ok("run", "--gpus", "tpu-v2-8", "--", "echo ran").prints("ran\n")
	})
	inParallel(t, "gets no TPU from a submit that is killed", func(t *testing.T, u *user) {
		u.becomesMember()
		u.cloud.Revoke(fakegoogle.DefaultAccount)
		wait, goOn := u.gate("killed")
		u.addToImage("sleep", `[ "$1" -le 60 ] 2>/dev/null || exec /bin/sleep "$1"`+"\n"+wait)
		submit := u.start("run", "-d", "--gpus", "tpu-v2-8", "--", "true")
		u.awaitState("RUNNING")
		testenv.Must(t, submit.cmd.Process.Kill())
		goOn()
		u.awaitState("TERMINATED")
		u.ok("gc", "--on", "there")
		u.madeOnlyAKeeper()
	})
	t.Run("ends on Vertex AI where the user cannot read the policy", func(t *testing.T) {
		t.Parallel()
		u := newUser(t, "vertex", "--service-account", fakegoogle.JobAccount)
		u.becomesMember()
		u.skipsPauses()
		u.submit("--gpus", "1", "--", "true")
		u.leavesNothingBilled()
		u.ok("status").says("failed", "--member serviceAccount:"+fakegoogle.JobAccount+" --role roles/storage.objectAdmin")
	})
	t.Run("is refused on Vertex AI once a secret needs it", func(t *testing.T) {
		t.Parallel()
		u := newUser(t, "vertex")
		u.cloud.Revoke(fakegoogle.DefaultAccount)
		u.ok("check", "--", "true")
		u.env = append(u.env, "TOKEN=value")
		u.job("{secrets: [TOKEN], run: 'true'}")
		u.finds(nil, "error cloud-permission-denied "+grantToAccount+"storage.objectAdmin")
	})
}

func TestNoRouteToGoogle(t *testing.T) {
	t.Parallel()
	inParallel(t, "is refused by the check, where it can see that", func(_ *testing.T, u *user) {
		u.job("run: 'true'")
		u.finds(nil, "error cloud-request-invalid subnets update default --project lab --region us-central1 --enable-private-ip-google-access")
	}, "--internal-ips")
	inParallel(t, "gets no TPU", func(_ *testing.T, u *user) {
		u.cloud.Set(func(s *fakegoogle.Settings) { s.NoRoute = true })
		u.skipsPauses()
		u.try("run", "-d", "--gpus", "tpu-v2-8", "--", "true").exits(125).says("no route to Google", "firewall")
		u.madeOnlyAKeeper()
	})
	inParallel(t, "turns a GPU off with no client running", func(t *testing.T, u *user) {
		u.cloud.Set(func(s *fakegoogle.Settings) { s.NoRoute = true })
		paused := u.skipsPauses()
		u.submit("--gpus", "1", "--", "true")
		u.awaitState("TERMINATED")
		// Each of the script's 16 calls to Google could also have waited 20 s for an answer.
		if billed := paused() + 16*20*time.Second; billed > 15*time.Minute {
			t.Errorf("it would have been billed for %s", billed)
		}
		u.ok("status").says("failed", "no route to Google", grantToAccount+"storage.objectAdmin")
		u.leavesNothingBilled()
		u.try("why").says("the machines could not call Google")
	})
	for _, accelerator := range []string{"T4", "tpu-v2-8"} {
		inParallel(t, "ends a silent "+accelerator+" at a look after 15 minutes", func(t *testing.T, u *user) {
			u.cloud.Set(func(s *fakegoogle.Settings) { s.NoRoute = true })
			u.submit("--gpus", accelerator, "--", "true")
			u.eventually("it says that it is billed", func() bool { return strings.Contains(u.status().Message, "up and billed") })
			u.cloud.Set(func(s *fakegoogle.Settings) { s.Ahead = 5 * time.Minute })
			equal(t, "its state", u.status().State, run.Queued)
			u.cloud.Set(func(s *fakegoogle.Settings) { s.Ahead = 15 * time.Minute })
			u.ok("gc", "--on", "there")
			u.leavesNothingBilled()
			u.ok("status").says("failed", "no route to Google")
		}, "--keeper", "none")
	}
}

func TestBootImage(t *testing.T) {
	t.Parallel()
	inParallel(t, "gets the driver that a V100 needs, and no updates", func(_ *testing.T, u *user) {
		u.ok("run", "--gpus", "V100", "--", "nvidia-smi | wc -l; cat /var/log/systemctl").prints("1\nstop apt-daily.timer apt-daily-upgrade.timer\n")
	})
	inParallel(t, "with no driver fails the setup", func(_ *testing.T, u *user) {
		u.skipsPauses()
		for _, resources := range []string{"accelerators: T4", "instance_type: g2-standard-4"} {
			u.job("{resources: {" + resources + "}, run: echo trained}")
			u.try("run").exits(125).prints("").says("should have 1 GPU, and nvidia-smi shows 0")
			u.ended("failed setup-failed")
		}
	}, "--boot-image", "ours")
	inParallel(t, "that hangs is given up", func(_ *testing.T, u *user) {
		u.addToImage("systemctl", "exec /bin/sleep 600")
		u.addToImage("sleep", `[ "$1" = 720 ] || exec /bin/sleep "$1"`)
		u.submit("--gpus", "1", "--", "true")
		u.leavesNothingBilled()
		u.ok("status").says("failed", "not ready after 12 minutes")
	})
	inParallel(t, "gets R", func(t *testing.T, u *user) {
		testenv.Program(t, "Rscript")
		u.ok("run", "--", "Rscript -e 'cat(1 + 1, fill = TRUE)'").prints("2\n")
	})
	inParallel(t, "gets micromamba and uv", func(_ *testing.T, u *user) {
		// What is downloaded only says that the build has found it.
		const tool = `printf '#!/bin/sh\necho error: %s was called; exit 1\n'`
		u.addToImage("curl", `case $* in *micromamba-linux-64) `+tool+` micromamba >/run/micromamba ;; *) exec /usr/bin/curl "$@" ;; esac`)
		u.addToImage("python3", `case $* in "-m pip install"*uv) `+tool+` uv >/usr/local/bin/uv; chmod 755 /usr/local/bin/uv ;; *) exec /usr/bin/python3 "$@" ;; esac`)
		u.write(map[string]string{"environment.yml": "dependencies: [python]"})
		u.job("{environment: {conda: environment.yml}, run: 'true'}")
		u.try("run").exits(125).says("micromamba was called")
		u.job("{environment: {python: '3.99'}, run: 'true'}")
		u.try("run").exits(125).says("uv was called")
	})
}

func TestSpotVMSavesBeforeItsShutdown(t *testing.T) {
	t.Parallel()
	u := newUser(t, "gce", "--keeper", "none")
	u.job(`{resources: {use_spot: true}, run: 'trap "echo saved > checkpoint; exit 1" TERM; echo up; sleep 600 & wait'}`)
	u.submit()
	u.awaitLog("up", 1)
	u.cloud.Preempt(u.status().NativeID+"-0", time.Nanosecond) // the shutdown leaves no time at all
	u.leavesNothingBilled()
	u.ended("failed preempted")
	u.ok("collect")
	equal(t, "the checkpoint", u.collected("work/checkpoint"), "saved\n")
}

func TestInterruptStopsACloudSubmit(t *testing.T) {
	t.Parallel()
	for kind, method := range map[string]string{"gce": "queuedResources.create", "vertex": "customJobs.create"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			u := newUser(t, kind)
			u.cloud.Set(once(method, 1, fakegoogle.Hang))
			u.cloud.Set(func(s *fakegoogle.Settings) { s.GPUs, s.TPUs = 0, 0 })
			submit := u.start("run", "--gpus", map[string]string{"gce": "tpu-v2-8", "vertex": "1"}[kind], "--", "true")
			u.eventually("it has got that far", func() bool { return u.called(method) > 0 })
			testenv.Must(t, submit.cmd.Process.Signal(os.Interrupt))
			submit.wait().exits(run.ExitCancelled)
			u.leavesNothingBilled()
			u.ended("cancelled cancelled")
		})
	}
}

func TestCloudBuildsAccountAndItsCancel(t *testing.T) {
	t.Parallel()
	u := newUser(t, "vertex")
	u.env = append(u.env, "PATH="+filepath.Dir(testenv.Program(t, "go"))) // a laptop with no engine
	u.write(map[string]string{"Dockerfile": "FROM scratch\n"})
	u.job("{image: {dockerfile: Dockerfile}, run: 'true'}")
	u.cloud.Revoke(fakegoogle.DefaultAccount)
	u.finds(nil, "error cloud-permission-denied "+grantToAccount+"artifactregistry.writer")

	// Where the check cannot tell, the failure names the build's account, and neither the user nor the Dockerfile.
	u.cloud.Set(func(s *fakegoogle.Settings) {
		s.Denied[fakegoogle.User] = []string{"resourcemanager.projects.getIamPolicy"}
	})
	u.try("run").exits(125).says(grantToAccount + "storage.objectAdmin")
	u.cloud.Grant(fakegoogle.DefaultAccount, "storage.objectAdmin")
	u.try("run").exits(125).says(grantToAccount + "artifactregistry.writer")

	u.cloud.Revoke(fakegoogle.DefaultAccount)
	u.cloud.Grant(fakegoogle.JobAccount, "storage.objectAdmin", "artifactregistry.writer", "logging.logWriter")
	u.addTarget("there", "--service-account", fakegoogle.JobAccount)
	u.cloud.Set(func(s *fakegoogle.Settings) { s.Denied, s.SlowBuilds = nil, true })
	submit := u.start("run").awaits("with Cloud Build")
	u.eventually("it is building", func() bool { return u.cloud.Exist() != nil })
	testenv.Must(t, submit.cmd.Process.Signal(os.Interrupt))
	submit.wait().exits(run.ExitCancelled)
	equal(t, "the builds that go on", len(u.cloud.Exist()), 0)
}

func TestCheckOfAProjectsSettings(t *testing.T) {
	t.Parallel()
	inParallel(t, "quota project", func(_ *testing.T, u *user) {
		u.job("run: 'true'")
		u.env = append(u.env, "GOOGLE_CLOUD_QUOTA_PROJECT=old-thesis")
		u.finds(nil, "warning not-checked gcloud services enable cloudresourcemanager.googleapis.com --project old-thesis", "warning not-checked set-quota-project lab")
		u.env = append(u.env, "GOOGLE_CLOUD_QUOTA_PROJECT=")
		u.finds(nil, "warning not-checked requires a quota project", "warning not-checked set-quota-project lab")
		u.env = append(u.env, "GOOGLE_CLOUD_QUOTA_PROJECT=lab")
		u.cloud.Set(func(s *fakegoogle.Settings) { s.Denied[fakegoogle.User] = []string{"serviceusage.services.use"} })
		u.finds(nil, "error cloud-api-disabled --role roles/serviceusage.serviceUsageConsumer")
	})
	inParallel(t, "bucket", func(_ *testing.T, u *user) {
		u.job("run: 'true'")
		u.cloud.AddBucketWithACLs("old")
		u.addTarget("there", "--bucket", "old")
		u.ok("check")
		u.becomesMember()
		u.cloud.GrantOn("old", fakegoogle.UserEmail, "storage.objectAdmin")
		u.finds(nil, "error bucket-access-denied --role roles/storage.legacyBucketReader")
	})
	inParallel(t, "names and quotas", func(_ *testing.T, u *user) {
		u.cloud.Set(func(s *fakegoogle.Settings) { s.Quotas = map[string]int{"SSD_TOTAL_GB": 250, "CPUS_ALL_REGIONS": 8} })
		u.job("{run: 'true', roles: {a: {num_nodes: 3}, b: {resources: {accelerators: 'H200:8'}}, c: {resources: {instance_type: a4-highgpu-8g}}}}")
		u.finds(nil, "error cloud-request-invalid no boot image projects/lab/global/images/gone", "error cloud-request-invalid no subnet typo",
			"error cloud-permission-denied there is no service account jbo@", "error cloud-quota 300 of the quota SSD_TOTAL_GB", "error cloud-quota 12 of the quota CPUS_ALL_REGIONS",
			"error cloud-request-invalid 8 x H200) only as Spot", "error cloud-request-invalid 8 x B200) only as Spot")
	}, "--boot-image", "gone", "--subnet", "typo", "--service-account", "jbo@lab.iam.gserviceaccount.com")
	inParallel(t, "what an organisation requires", func(t *testing.T, u *user) {
		u.cloud.Set(func(s *fakegoogle.Settings) { s.TPUs = 0 })
		u.setKey("shielded_vm: true")
		u.setKey("network_tags: [training]")
		u.job("{resources: {accelerators: tpu-v2-8}, run: 'true'}")
		request := u.finds(nil).Request
		for _, want := range []string{`"enableSecureBoot": true`, `"training"`, "networks/lab-net", "subnetworks/private"} {
			equal(t, "the machines that have "+want, strings.Count(request, want), 2)
		}
		u.submit()
		u.ok("cancel")

		u.cloud.Set(func(s *fakegoogle.Settings) { s.Denied[fakegoogle.User] = []string{"tpu.nodes.list"} })
		u.try("gc", "--on", "there").exits(1).says("cannot look for TPUs", "roles/tpu.admin")
	}, "--network", "lab-net")
	t.Run("Vertex AI's request", func(t *testing.T) {
		t.Parallel()
		u := newUser(t, "vertex")
		u.job("{resources: {accelerators: 'B200:8', time: 1h}, environment: {python: '3.12'}, run: 'true'}")
		result := u.finds(nil)
		equal(t, "the problems", fmt.Sprint(result.Problems), fmt.Sprint(problem.List{}))
		for _, want := range []string{`"bootDiskType": "hyperdisk-balanced"`, `"timeout": "11700s"`} {
			equal(t, "whether the request has "+want, strings.Contains(result.Request, want), true)
		}
	})
}
