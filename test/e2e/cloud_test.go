//go:build e2e && linux

package e2e

import (
	"crypto/rand"
	"fmt"
	mathrand "math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/backend/all"
	"github.com/sortie/sortie/internal/backend/backendtest"
	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/gcs"
	"github.com/sortie/sortie/test/fakegoogle"
	"github.com/sortie/sortie/test/testenv"
)

// The tests in this file are of what both of Google's kinds of target do.

// once returns an intercept that spoils the nth call of a method by the user.
func once(method string, n int, fault fakegoogle.Fault) func(*fakegoogle.Settings) {
	return func(s *fakegoogle.Settings) {
		s.Intercept = func(id, caller string) fakegoogle.Fault {
			if strings.HasSuffix(id, method) && caller == fakegoogle.User {
				if n--; n == 0 {
					return fault
				}
			}
			return fakegoogle.NoFault
		}
	}
}

func isMachinesWrite(method, caller string) bool {
	return method == "storage.objects.insert" && caller != fakegoogle.User
}

// changedNothing checks that no call so far could have.
func (u *user) changedNothing() {
	u.t.Helper()
	for _, id := range u.cloud.Calls() {
		if !slices.Contains([]string{".get", ".getFromFamily", ".list", ".testIamPermissions", ".getIamPolicy"}, filepath.Ext(id)) {
			u.t.Errorf("it called %s", id)
		}
	}
}

func TestCloudBackendsConform(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		project := &google.Project{ID: fakegoogle.Project, Client: google.Connect(u.cloud.URL, fakegoogle.Credentials())}
		u.cloud.AddBucket(ownBucket, fakegoogle.Number, nil)
		s := gcs.Open(project, gcs.Scheme+u.root)
		compiled, _ := filepath.Glob(runners() + "/runner-*")
		runner, err := os.ReadFile(compiled[0])
		testenv.Must(t, err)
		testenv.Must(t, s.Put(t.Context(), run.RunnerDir+"/runner", store.Bytes(runner)))
		kind, err := all.Get(u.kind)
		testenv.Must(t, err)
		settings := google.Settings{Project: project.ID, Region: fakegoogle.Region, Zone: fakegoogle.Zone, Endpoint: u.cloud.URL}
		config := backend.Config{Target: plan.Target{Kind: u.kind, Traits: kind.Traits, Options: settings.Into(nil)}}
		vault := gcs.Vault{Store: s, IsSecret: run.IsSecrets}
		backendtest.Run(t, kind.Open(config, vault, nil), s, plan.Plan{Runner: "runner", Target: config.Target})
	}, cloudKinds...)
}

func TestCheckListsWhatIsBilledAndChangesNothing(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		u.job(fmt.Sprintf(learnerAndActors, "true") + "resume: {max_attempts: 3}\nresources: {time: 2h}")
		u.ok("check").says("billed: 1 x n1-standard-4 (4 CPUs, 15 GB, 1 x T4) for learner", "billed: 2 x e2-highmem-2 (2 CPUs, 16 GB) for actor",
			map[string]string{"vertex": "at most 6h15m: 3 attempts of 2h", "gce": "at most 8h: 3 attempts of 2h"}[u.kind],
			map[string]string{"vertex": `"timeout": "22500s"`, "gce": `"seconds": "28800"`}[u.kind])
		u.changedNothing()

		u.cloud.Set(func(s *fakegoogle.Settings) {
			s.Denied[fakegoogle.User] = []string{"resourcemanager.projects.get", "serviceusage.quotas.get", "compute.regions.get"}
		})
		if result := u.finds(nil, "warning not-checked could not check the quota"); result.Problems.Err() != nil {
			t.Errorf("a check that cannot run has stopped the job: %v", result.Problems)
		}
		u.env = append(u.env, "CLOUDSDK_AUTH_ACCESS_TOKEN=", "GOOGLE_APPLICATION_CREDENTIALS=/no/key.json")
		if result := u.finds(nil, "error no-credentials gcloud auth application-default login"); len(result.Problems) != 1 || !strings.Contains(result.Request, "e2-highmem-2") {
			t.Errorf("want one problem and the request, but %+v", result)
		}
	}, cloudKinds...)
}

func TestOnlyTheProjectsOwnBucketIsUsed(t *testing.T) {
	t.Parallel()
	u := newUser(t, "vertex")
	u.job("run: 'true'")
	u.cloud.AddBucket(ownBucket, "999", nil) // a squatter's, which anyone may write to
	u.finds(nil, "error bucket-name-taken belongs to someone else")
	u.try("run").exits(125)
	u.addTarget("there", "--bucket", "typo")
	u.finds(nil, "error file-not-found gcloud storage buckets create gs://typo")
	u.cloud.AddBucket("ours", fakegoogle.Number, nil)
	u.addTarget("there", "--bucket", "ours")
	u.cloud.Set(func(s *fakegoogle.Settings) { s.Denied[fakegoogle.User] = []string{"storage.objects.create"} })
	u.finds(nil, "error bucket-access-denied gcloud storage buckets add-iam-policy-binding gs://ours")
	u.changedNothing()
}

func TestLogsAndOutputsArriveWholeThroughThrottling(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		dice, failed := mathrand.New(mathrand.NewPCG(1, 2)), 0
		u.cloud.Set(func(s *fakegoogle.Settings) {
			s.Intercept = func(string, string) fakegoogle.Fault {
				if dice.IntN(10) > 0 {
					return fakegoogle.NoFault
				}
				failed++
				return []fakegoogle.Fault{429, 503}[dice.IntN(2)]
			}
		})
		large := make([]byte, 20<<20)
		_, _ = rand.Read(large)
		u.write(map[string]string{"data/large": string(large)})
		u.job(`
inputs: {data: data}
run: |
  for i in $(seq 0 9); do seq $((i * 30000 + 1)) $((i * 30000 + 30000)); sleep 0.3; done
  for i in $(seq 50); do echo $i > "$SORTIE_OUTPUT/$i"; done; cat data/large data/large data/large data/large > model`)
		var want strings.Builder
		for i := range 300000 {
			fmt.Fprintln(&want, i+1)
		}
		u.ok("run").prints(want.String())
		equal(t, "whether the collected log is whole", u.collected("logs/main.0.attempt1.log") == want.String(), true)
		equal(t, "whether the model is whole", u.collected("work/model") == strings.Repeat(string(large), 4), true)
		for i := 1; i <= 50; i++ {
			equal(t, "an output", u.collected(fmt.Sprint("outputs/", i)), fmt.Sprintln(i))
		}
		u.cloud.Set(func(*fakegoogle.Settings) { equal(t, "whether many calls failed", failed > 20, true) })
	}, cloudKinds...)
}

func TestEnvironmentIsCachedInTheBucket(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		u.addTarget("there", u.withIndex()...)
		u.write(map[string]string{"requirements.txt": "alpha==1.0"})
		u.job("{environment: {requirements: requirements.txt}, run: \"python -c 'import beta; print(beta.VERSION)'; pip --version >/dev/null\"}")
		u.ok("run").prints("1.0\n").says("building the environment")
		u.ok("gc", "--on", "there", "--older-than", "0s")
		if s := u.ok("run").prints("1.0\n"); strings.Contains(s.stderr.String(), "building") || !strings.Contains(s.stderr.String(), "restored the environment") {
			t.Error(s)
		}
		u.write(map[string]string{"requirements.txt": "alpha==7"})
		u.try("run", "--num-nodes", "2").exits(125).says("No matching distribution found for alpha==7")
		u.ended("failed setup-failed")
		for _, r := range u.list() {
			u.ok("rm", "--force", r.ID)
		}
		u.ok("gc", "--on", "there", "--older-than", "0s")
		equal(t, "what is left in the bucket", u.stored(""), 0)
	}, cloudKinds...)
}

// A machine that is still at work when its run ends stores its log on the way out.
func TestRemoveLeavesNothingThatAStoppingMachineWrites(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		builds, _ := u.slowInstaller()
		id := u.submit("--num-nodes", "2")
		u.eventually("both machines are building", func() bool { return builds() == 2 })
		u.cloud.Set(func(s *fakegoogle.Settings) {
			s.Intercept = func(method, caller string) fakegoogle.Fault {
				if isMachinesWrite(method, caller) {
					return 503
				}
				return 0
			}
		})
		rm := u.start("rm", "--force", id)
		rm.awaits("waiting for the machines of run " + id)
		u.cloud.Set(func(s *fakegoogle.Settings) { s.Intercept = nil })
		rm.wait().exits(0)
		u.leavesNothingBilled()
		equal(t, "what is left of the run", u.stored("runs"), 0)
	}, cloudKinds...)
}

func TestRemoveRightAfterASuccessLeavesNothing(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		id := u.submit("--num-nodes", "3", "--", "sleep 5")
		u.awaitResult(id)
		u.ok("rm", "--force", id)
		u.leavesNothingBilled()
		equal(t, "what is left of the run", u.stored("runs"), 0)
		for _, job := range u.cloud.Jobs() {
			equal(t, "the job's state", strings.Fields(job)[0], "JOB_STATE_SUCCEEDED")
		}
	}, cloudKinds...)
}

func TestInputsFromABucket(t *testing.T) {
	everywhere(t, func(_ *testing.T, u *user) {
		if u.kind == "local" {
			u.withCloud()
			u.addTarget("there", "--endpoint", u.cloud.URL)
		}
		u.cloud.AddBucket("open-data", "999", map[string]string{"set/": "", "set/a/b c.txt": "nested\n", "set-2/x": "other\n", "one.csv": "single\n"})
		u.cloud.AddPrivateBucket("closed")
		u.job(`{inputs: {a: "gs://closed/x", b: "gs://open-data/none"}, run: "true"}`)
		u.finds(nil, "error bucket-access-denied gs://closed", "error file-not-found nothing at gs://open-data/none")
		u.job(`{inputs: {set: "gs://open-data/set", one: "gs://open-data/one.csv"}, run: 'cd $SORTIE_INPUT_SET; find . -type f -exec cat {} +; cat $SORTIE_INPUT_ONE'}`)
		u.ok("run").prints("nested\nsingle\n")
		u.cloud.AddBucket("open-data", "999", map[string]string{"one.csv": "changed\n"})
		u.ok("run").prints("nested\nchanged\n")
	}, "local", "vertex", "gce")
}

func TestEveryNodeGetsAllOutputsBackOnANewAttempt(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		wait, _ := u.gate("saved1")
		u.job(`
num_nodes: 2
retries: 1
run: |
  cd "$SORTIE_OUTPUT"
  [ $SORTIE_ATTEMPT = 1 ] || exec cat shard0 shard1
  echo $SORTIE_INDEX > shard$SORTIE_INDEX; touch ` + u.there + `/saved$SORTIE_INDEX
  [ $SORTIE_INDEX = 1 ] || { ` + wait + `; exit 1; }`)
		equal(t, "the output", sortedLines(u.ok("run").out()), "main/0 0\nmain/0 1\nmain/1 0\nmain/1 1\n")
		equal(t, "the shards", u.collected("outputs/shard0")+u.collected("outputs/shard1"), "0\n1\n")
		u.ok("rerun", "--resume", "--on", "local", "--num-nodes", "1", "--", "cat $SORTIE_OUTPUT/*").prints("0\n1\n")
	}, cloudKinds...)
}

func TestLeaderThatDiesAheadOfTheResultDoesNotRunAgain(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		u.env = append(u.env, "TOKEN=value")
		u.cloud.Set(func(s *fakegoogle.Settings) {
			refusals := 0
			// Once the secret is being deleted, the next write is the result's.
			s.Intercept = func(id, caller string) fakegoogle.Fault {
				if strings.HasSuffix(id, "secrets.delete") && refusals == 0 {
					refusals++
				} else if id == "storage.objects.insert" && caller == fakegoogle.Account && refusals == 1 {
					refusals++
					return 403
				}
				return fakegoogle.NoFault
			}
		})
		u.job("{secrets: [TOKEN], resume: true, run: echo x >> " + u.there + "/ran}")
		u.submit()
		u.leavesNothingBilled()
		u.ok("wait")
		ran, _ := os.ReadFile(u.there + "/ran")
		equal(t, "what ran", string(ran), "x\n")
	}, cloudKinds...)
}

func TestCancelWhileWaitingForCapacity(t *testing.T) {
	everywhere(t, func(_ *testing.T, u *user) {
		u.cloud.Set(func(s *fakegoogle.Settings) { s.GPUs, s.TPUs = 0, 0 })
		u.env = append(u.env, "TOKEN=value")
		u.job("{secrets: [TOKEN], run: 'true'}")
		u.submit("--gpus", map[string]string{"vertex": "1", "gce": "tpu-v2-8"}[u.kind])
		u.ok("status").says("queued", "capacity", "https://console.cloud.google.com/")
		u.ok("cancel")
		u.ended("cancelled cancelled")
	}, cloudKinds...)
}

// TestLive runs small jobs in a real project, which is billed for them. docs/google-cloud.md says how to ask for it.
func TestLive(t *testing.T) {
	for kind, place := range map[string]string{"vertex": "region", "gce": "zone"} {
		project, where := os.Getenv("LIVE_PROJECT"), os.Getenv("LIVE_"+strings.ToUpper(place))
		t.Run(kind, func(t *testing.T) {
			if project == "" || where == "" {
				t.Skip("set LIVE_PROJECT, and LIVE_REGION or LIVE_ZONE, to run it")
			}
			t.Parallel()
			u := &user{t: t, dir: testenv.Dir(t, nil), home: testenv.Dir(t, nil), patience: time.Hour}
			u.ok("target", "add", "live", "--default", "--kind", kind, "--project", project, "--"+place, where)
			u.job(`{num_nodes: 2, resources: {time: 10m}, retries: 1, run: 'echo $SORTIE_ATTEMPT >> "$SORTIE_OUTPUT/$SORTIE_INDEX"; sleep 5; [ $SORTIE_ATTEMPT = 2 ]'}`)
			t.Cleanup(func() { u.ok("rm", "--force", "latest") })
			u.ok("run")
			equal(t, "the second node's output", u.collected("outputs/1"), "1\n2\n")
			equal(t, "the attempts", u.ended("succeeded exited").Attempt, 2)
		})
	}
}
