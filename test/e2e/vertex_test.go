//go:build e2e && linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/test/fakegoogle"
	"github.com/sortie/sortie/test/testenv"
)

func TestOneCheckFindsAStrangersBucketADisabledAPIAndAnEmptyFlag(t *testing.T) {
	t.Parallel()
	u := newUser(t, "vertex", "--bucket", "seed_rl")
	u.cloud.AddPrivateBucket("seed_rl")
	u.cloud.Set(func(s *fakegoogle.Settings) { s.Disabled = []string{"aiplatform.googleapis.com"} })
	u.write(map[string]string{"run.py": ""})
	u.job(`
roles:
  learner: {primary: true, run: python run.py, resources: {accelerators: 2}}
  actor: {num_nodes: 32, procs_per_node: 20, run: python run.py --actors_per_worker=$ACTORS}`)
	result := u.finds(nil, "error bucket-name-taken gs://seed_rl belongs to someone else",
		"error cloud-api-disabled gcloud services enable aiplatform.googleapis.com --project lab", "warning empty-flag --actors_per_worker=")
	if !strings.Contains(result.Request, `"replicaCount": "32"`) {
		t.Errorf("the request is %s", result.Request)
	}
	u.try("run").exits(125).says("nothing was submitted")
	u.changedNothing()
}

func TestVertexSaysWhatItWouldRefuse(t *testing.T) {
	t.Parallel()
	u := newUser(t, "vertex", "--service-account", "job@lab.iam.gserviceaccount.com")
	u.cloud.Set(func(s *fakegoogle.Settings) {
		s.Denied[fakegoogle.User] = []string{"aiplatform.customJobs.create", "iam.serviceAccounts.actAs", "storage.buckets.create", "secretmanager.secrets.create"}
		s.Quotas = map[string]int{"a": 1, "b": 1, "aiplatform.googleapis.com/custom_model_training_nvidia_a100_gpus": 2}
	})
	u.env = append(u.env, "TOKEN=value")
	u.job(`
run: "true"
secrets: [TOKEN]
roles:
  a: {resources: {accelerators: "A100:4"}}
  b: {resources: {accelerators: "L4:3"}, environment: {modules: [cuda]}}
  c: {resources: {accelerators: V100, instance_type: n1-standard-32}}
  d: {resources: {cpus: 8, use_spot: true}, image: us-docker.pkg.dev/lab/images/none:1}
  e: {resources: {cpus: 16}}
  f: {resources: {accelerators: tpu-v2-8}}`)
	u.finds(nil,
		"error cloud-permission-denied --role roles/aiplatform.user", "error cloud-permission-denied storage.buckets.create",
		"error cloud-permission-denied gcloud iam service-accounts add-iam-policy-binding job@lab.iam.gserviceaccount.com", "error cloud-permission-denied secretmanager.secrets.create",
		"error cloud-permission-denied --member serviceAccount:job@lab.iam.gserviceaccount.com --role roles/storage.objectAdmin",
		"error cloud-quota needs 4 of the quota aiplatform.googleapis.com/custom_model_training_nvidia_a100_gpus in us-central1",
		"error cloud-request-invalid ask for 1 or 2 or 4 or 8", "error cloud-request-invalid no n1-standard-32 (1 x V100)",
		"error cloud-request-invalid Vertex AI allows 4", "error cloud-request-invalid Spot as a whole",
		"error image-pull-failed images/none:1", "error bad-value `module`", "error bad-value only from a gce target")
	u.changedNothing()
}

func TestCreateWhoseReplyIsLostRunsOnce(t *testing.T) {
	t.Parallel()
	for name, jobs := range map[string]int{"listed": 1, "not listed yet": 2} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := newUser(t, "vertex")
			u.cloud.Set(once("customJobs.create", 1, fakegoogle.LoseReply))
			u.cloud.Set(func(s *fakegoogle.Settings) { s.Unlisted, s.GPUs = jobs == 2, 0 })
			u.submit("--num-nodes", "2", "--gpus", "1", "--", "echo $SORTIE_INDEX >> "+u.there+"/ran; sleep 3")
			u.cloud.Set(func(s *fakegoogle.Settings) { s.GPUs = 4 }) // so that both start together
			u.ok("wait")
			u.leavesNothingBilled()
			ran, _ := os.ReadFile(u.there + "/ran")
			equal(t, "what ran", sortedLines(string(ran)), "0\n1\n")
			equal(t, "jobs", len(u.cloud.Jobs()), jobs)
		})
	}
}

func TestRestartByVertex(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, settings, want string
		notice               time.Duration
	}{
		{"with notice", "resume: true", "succeeded exited", fakegoogle.Grace}, {"with none", "resume: true", "succeeded exited", 0},
		{"of a job that does not resume", "", "failed preempted", fakegoogle.Grace},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			u := newUser(t, "vertex")
			u.job(survivor + "resources: {use_spot: true}\nsetup: echo $SORTIE_ATTEMPT >> attempts\n" + c.settings)
			u.submit()
			u.awaitLog("up", 2)
			u.cloud.RestartJob(u.status().NativeID, c.notice)
			u.try("wait")
			equal(t, "whether there was a second attempt", u.ended(c.want).Attempt == 2, c.settings != "")
			if u.ok("collect"); c.settings != "" && c.notice > 0 {
				equal(t, "the file that both attempts wrote", u.collected("work/attempts"), "1\n2\n")
			}
		})
	}
	t.Run("after a failure", func(t *testing.T) {
		t.Parallel()
		u := newUser(t, "vertex")
		u.try("run", "--", "echo x >> "+u.there+"/ran; exit 134").exits(134)
		u.leavesNothingBilled()
		ran, _ := os.ReadFile(u.there + "/ran")
		equal(t, "what ran, and how the job ended", fmt.Sprint(string(ran), u.cloud.Jobs()), "x\n[JOB_STATE_FAILED python:3.12]")
	})
}

func TestRunnerThatNeverStarts(t *testing.T) {
	t.Parallel()
	u := newUser(t, "vertex")
	u.cloud.Set(func(s *fakegoogle.Settings) { s.NoShell = true })
	u.try("run", "--", "true").exits(125).says("the runner never started", "exited with a non-zero status of 127", "/image/has/no/bin/sh")
	u.ended("failed setup-failed")
}

func TestReplicaFindsItsRunnerAndItsDriver(t *testing.T) {
	t.Parallel()
	u := newUser(t, "vertex")
	u.cloud.Set(func(s *fakegoogle.Settings) { s.NoFuse = true })
	u.job(`roles: {a: {resources: {accelerators: 2}, run: 'nvidia-smi | wc -l; echo $LD_LIBRARY_PATH ${TF_CONFIG-none} $(ls /gcs)'}, b: {run: "true"}}`)
	u.ok("run").prints("a/0 2\na/0 /usr/local/nvidia/lib64 none\n")
}

func TestImagesReachArtifactRegistry(t *testing.T) {
	t.Parallel()
	u := newUser(t, "vertex")
	pushed := func() string {
		u.t.Helper()
		u.leavesNothingBilled()
		jobs := u.cloud.Jobs()
		image, ok := strings.CutPrefix(jobs[len(jobs)-1], "JOB_STATE_SUCCEEDED ")
		equal(t, "whether "+image+" is pinned there", ok && strings.HasPrefix(image, "us-central1-docker.pkg.dev/lab/sortie/image-"+google.RootID("gs://"+u.root)+"@sha256:"), true)
		return image
	}
	u.saveImage("image.tar", busybox(t, "one", runtime.GOARCH))
	u.ok("run", "--image", "image.tar", "--", "true")
	first := pushed()
	if s := u.ok("run", "--image", first, "--", "true"); pushed() != first || strings.Contains(s.stderr.String(), "pushing") {
		t.Error(s)
	}

	u.write(map[string]string{"docker/Dockerfile": "FROM scratch\nCOPY sortie.yaml /\n"})
	u.job("{image: {dockerfile: docker/Dockerfile}, run: 'true'}")
	plain := slices.Clone(u.env)
	u.env = append(u.env, withEngine(t, "local").env...)
	u.ok("run").says("pushing the image")
	pushed()

	u.env = slices.Concat(plain, []string{"PATH=" + filepath.Dir(testenv.Program(t, "go"))}) // a laptop with no engine
	u.cloud.Grant(fakegoogle.DefaultAccount, "artifactregistry.writer", "logging.logWriter")
	u.cloud.Set(func(s *fakegoogle.Settings) { s.OnlyGlobalBuilds = true })
	u.ok("run").says("with Cloud Build")
	pushed()
	u.write(map[string]string{"docker/Dockerfile": "FROM scratch\nCOPY missing /\n"})
	u.try("run").exits(125).says("Cloud Build could not build", "correct the Dockerfile")

	// gc deletes an image once no run names it, and only this root's.
	all := u.cloud.Images()
	u.ok("gc", "--on", "there", "--older-than", "0s")
	u.addTarget("colleague", "--bucket", "gs://"+ownBucket+"/colleague")
	u.ok("gc", "--on", "colleague", "--older-than", "0s")
	equal(t, "the images that runs name", fmt.Sprint(u.cloud.Images()), fmt.Sprint(all))
	for _, r := range u.list()[:2] {
		u.ok("rm", "--force", r.ID)
	}
	u.ok("gc", "--on", "there").says("too new")
	u.ok("gc", "--on", "there", "--older-than", "0s")
	equal(t, "the images that are left", fmt.Sprint(u.cloud.Images()), fmt.Sprint([]string{first}))
}
