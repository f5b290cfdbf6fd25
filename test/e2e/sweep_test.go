//go:build e2e && linux

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/test/fakegoogle"
	"github.com/sortie/sortie/test/testenv"
)

func (u *user) trials() []run.TrialView { return decode[[]run.TrialView](u.ok("trials", "--json")) }

// outcomes gives each trial's number and state, best first.
func (u *user) outcomes() string {
	var all []string
	for _, t := range u.trials() {
		all = append(all, fmt.Sprint(t.Trial, " ", t.State))
	}
	return strings.Join(all, ", ")
}

func TestSweep(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		u.env = append(u.env, "TOKEN=value")
		u.write(map[string]string{"data/x": "input", "train.sh": `
			echo "$@" ${#TOKEN} $(cat data/x) | tee model
			[ $SORTIE_PARAM_X != 3 ] || python3 -c '{}["lr"]' || exit
			echo '{"step": 1, "score": 99}' >> "$SORTIE_METRICS"; echo "{\"step\": 2, \"score\": $SORTIE_PARAM_X}" >> "$SORTIE_METRICS"`})
		u.job(`{secrets: [TOKEN], inputs: {data: data}, run: sh train.sh, sweep: {metric: score, goal: maximize, parallel: 2, params: {x: [1, 3, 2.50, 0], odd: "=a b'$c"}}}`)
		u.try("run").exits(1).says("a grid sweep of 4 trials", "4 of 4 trials: 3 succeeded, 1 failed; best is trial 3, with score 2.5", "cause:    user-exception")
		equal(t, "the trials", u.outcomes(), "3 succeeded, 1 succeeded, 4 succeeded, 2 failed")
		equal(t, "the best trial's model", u.collected("trials/3/work/model"), "--x=2.50 --odd==a b'$c 5 input\n")
		equal(t, "rows in ls", len(u.list()), 1)
		u.ok("trials", "--json").says(`"x": 2.50`)
		u.ok("trials", "--csv").says("3,succeeded,2.5,2.50,'=a b'$c,\n")
		u.ok("why", "latest.2").says("KeyError: 'lr'")
		u.ok("why", ".1").says("cause:    none")
		u.ok("logs", "latest.4").says("--x=0 ")
		u.ok("metrics", "--csv").prints("name,step,value\nscore,1,99\nscore,2,2.5\n")
		u.ok("collect", "--trials", "1,2")
		equal(t, "a failed trial's model", u.collected("trials/2/work/model"), "--x=3 --odd==a b'$c 5 input\n")
		u.try("collect", "--trials", "9").exits(1).says(`no trial "9"`)
		u.try("status", "latest.9").exits(1).says("there is no trial")
		u.ok("rerun", "latest.3", "--resume", "--", "cat model").prints("--x=2.50 --odd==a b'$c 5 input\n")
	})
}

func TestSweepOfSeveralNodesGoesOnWithNoClient(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		u.job(`
num_nodes: 2
run: |
  echo "$@" $SORTIE_INDEX >> ` + u.there + `/ran
  true
sweep: {parallel: 2, params: {x: {min: 1, max: 3, type: int}}}`)
		u.awaitResult(u.submit())
		ran, _ := os.ReadFile(u.hostPath(u.there + "/ran"))
		equal(t, "what ran", sortedLines(string(ran)), "--x=1 0\n--x=1 1\n--x=2 0\n--x=2 1\n--x=3 0\n--x=3 1\n")
		u.ended("succeeded exited")
	}, withReleaseKinds("ssh", "slurm", "vertex", "gce")...)
}

func TestCancelASweepOrATrial(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		u.job(`{run: 'echo $SORTIE_PARAM_X > saved; echo up; sleep 600', sweep: {parallel: 1, params: {x: [1, 2, 3]}}}`)
		id := u.submit()
		isUp := func(trial string) func() bool {
			return func() bool { return u.try("logs", id+trial).out() == "up\n" }
		}
		u.eventually("trial 1 is up", isUp(".1"))
		u.ok("cancel", id+".1")
		u.eventually("trial 2 is up", isUp(".2"))
		u.ok("cancel")
		u.ended("cancelled cancelled")
		equal(t, "the trials", u.outcomes(), "1 cancelled, 2 cancelled")
		u.leavesNoProcess(id)
		u.ok("collect")
		equal(t, "a file", u.collected("trials/2/work/saved"), "2\n")
	})
}

func TestPreemptedWorkerGoesOnWithItsTrial(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		u.job(`{resume: true, resources: {use_spot: true}, run: 'echo up; [ $SORTIE_PARAM_X$SORTIE_ATTEMPT != 11 ] || sleep 600', sweep: {parallel: 1, params: {x: [1, 2]}}}`)
		id := u.submit()
		u.eventually("trial 1 is up", func() bool { return u.try("logs", id+".1").out() == "up\n" })
		switch native := u.status().NativeID; u.kind {
		case "slurm":
			u.admin("login", "scontrol requeue "+native+"_0")
		case "vertex":
			u.cloud.RestartJob(native, fakegoogle.Grace)
		case onClaim, onS3:
			u.evict(u.podOf(id, 0))
		default:
			u.cloud.Preempt(native+"-0", 0)
		}
		u.awaitResult(id)
		equal(t, "the trials", u.outcomes(), "1 succeeded, 2 succeeded")
		equal(t, "attempts", u.status(id+".1").Attempt, 2)
	}, withReleaseKinds("slurm", "vertex", "gce")...)
}

func TestSweepLargerThanTheSiteAllows(t *testing.T) {
	t.Parallel()
	u := newUserOf(t, ownRig(t, "RIG_ACCOUNTING=1", "RIG_SLURM_CONF=MaxArraySize=4\nAccountingStorageEnforce=limits"), "slurm")
	u.admin("login", "sacctmgr -i add account lab; sacctmgr -i add user alice account=lab maxsubmitjobs=3")
	u.job("{run: 'true', sweep: {params: {x: {min: 1, max: 5, type: int}}}}")
	u.eventually("the account works", func() bool { return u.try("check").code == 0 })
	u.ok("run").says("5 of 5 trials: 5 succeeded")
	u.job("{run: 'true', roles: {a: {resources: {accelerators: 1}}, b: {}}, sweep: {params: {x: [1]}}}")
	u.finds(nil, "error slurm-request-invalid layout: packed")
}

func TestEarlyStopping(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local")
	// The fourth is far behind, and would never end by itself.
	u.job(`
run: |
  for step in $(seq 10); do
    echo "{\"step\": $step, \"loss\": $SORTIE_PARAM_LEVEL}" >> "$SORTIE_METRICS"
    [ $SORTIE_PARAM_LEVEL$step != 95 ] || { touch saved; sleep 600; }
  done
sweep: {metric: loss, early_stop: true, params: {level: [2, 3, 4, 9, 1, NaN]}}`)
	u.ok("run").says("trial 4 stopped: loss 9")
	equal(t, "the trials", u.outcomes(), "5 succeeded, 1 succeeded, 2 succeeded, 3 succeeded, 4 stopped, 6 succeeded")
	u.ok("trials").says("its last loss was NaN")
}

func TestFailedTrialFailsAGridButNotASearch(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local")
	script := "run: |\n  mkdir " + u.there + "/$SORTIE_PARAM_ONCE || python3 -c '{}[\"lr\"]'\n  true\n"
	u.job(script + "sweep: {params: {once: grid, x: [1, 2]}}")
	u.try("run").exits(1).says("1 succeeded, 1 failed")
	u.ended("failed exited")
	u.ok("why").says("KeyError: 'lr'")
	u.job(script + "sweep: {max_trials: 2, params: {once: random, x: {min: 0, max: 1}}}")
	u.ok("run").says("1 succeeded, 1 failed")
}

func TestMetricThatNeverAppears(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local")
	wait, proceed := u.gate("proceed")
	const log = `echo '{"val/loss": 1, "acc": 2}' >> "$SORTIE_METRICS"`
	u.job("sweep: {metric: val_loss, params: {x: [1, 2]}}\nrun: |\n  " + log + "\n  [ $SORTIE_PARAM_X = 1 ] || " + wait)
	follower := u.start("run").awaits("trial 1 logged no val_loss, only acc, val/loss")
	proceed()
	follower.wait().exits(1)
	u.job("sweep: {method: bayes, max_trials: 50, metric: val_loss, params: {x: {min: 0, max: 1}}}\nrun: |\n  " + log + "\n  true")
	u.try("run").exits(1).says("only acc, val/loss")
	equal(t, "the trials of a search with nothing to go by", len(u.trials()), 1)
}

func TestValuesReachTheProgramOrTheCheckWarns(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local")
	const sweep, warning = "sweep: {params: {lr: [1]}}\n", "may miss the program"
	for script, warns := range map[string]bool{
		"echo a # train": true, "echo a | cat": true, "echo a && echo b": true, "echo a\n  echo b": true,
		`echo "$@" | cat`: false, "echo 'a | b' >log": false, "echo a \\\n    b": false,
	} {
		u.job(sweep + "run: |\n  " + script + "\n")
		equal(t, "a warning for "+script, strings.Contains(u.ok("check").stderr.String(), warning), warns)
	}
	u.job(sweep + "run: |\n  echo a \\\n    b\n")
	u.ok("run")
	u.ok("logs", "latest.1").prints("a b --lr=1\n")

	u.job("run: echo\nsweep: {max_trials: 3, params: {n: {min: 1, max: 20000, type: int}}}\n")
	u.ok("check").says("a random sweep of 3 trials")
	u.job("run: echo\nsweep: {method: grid, max_trials: 1, params: {n: [1, 2]}}\n")
	u.ok("check").says("cuts this grid of 2 short")
}

func TestKilledWorkerIsReplacedAndAFailedTrialIsNotTheBest(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local")
	u.job(`sweep: {metric: loss, params: {n: [1, 2, 3]}}
run: |
  case $SORTIE_PARAM_N in
  1) echo '{"loss": 1}' >$SORTIE_METRICS; exit 3 ;;
  2) kill -9 $(ps -o ppid= -p $PPID); sleep 600 ;;
  3) echo '{"other": 1}' >$SORTIE_METRICS ;;
  esac
`)
	u.try("run").exits(1).says("logged no loss, only other")
	equal(t, "the trials", len(u.trials()), 3)
	u.try("collect", "--trials", "best").exits(1).says("none is the best")
	u.ok("why").says("no trial gave a value of loss")
}

func TestSweepsThatAreRefused(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local")
	for sweep, want := range map[string]string{
		"params: {a: {min: 2, max: 1}}, max_trials: 3": "this range is empty",
		"params: {a: {min: 1.2, max: 1.8, type: int}}": "this range is empty",
		"params: {a: []}": "this has no values",
		"params: {a: {min: 0, max: 1, scale: log}}, max_trials: 3":                     "a log scale cannot reach zero",
		"params: {a: {min: 0, max: 100, type: int}, b: {min: 1, max: 100, type: int}}": "this grid has 10100 trials",
		"method: grid, params: {a: {min: 0, max: 1}}":                                  "a grid cannot cover",
		"method: bayes, max_trials: 3, params: {a: [1]}":                               "need a metric",
		"params: {a: {min: 0, max: 1}}":                                                "max_trials",
		"params: {a-b: [1], a.b: [1]}":                                                 "also SORTIE_PARAM_A_B",
	} {
		u.job("{run: 'true', sweep: {" + sweep + "}}")
		u.finds(nil, "error bad-value "+want)
	}
}

func TestTensorBoardScriptIsSweptAsOneArray(t *testing.T) {
	t.Parallel()
	u := withExample(t, "slurm", "sweep", "torch")
	job, err := os.ReadFile(u.dir + "/sortie.yaml")
	testenv.Must(t, err)
	u.job(strings.Replace(string(job), "max_trials: 20", "max_trials: 4", 1))
	u.ok("check").says("#SBATCH --array=0-3%2\n")
	u.ok("run")
	equal(t, "Slurm's jobs", u.admin("login", "squeue -h -t all -o %F -n "+u.status().Name+"."+u.status().ID+" | sort -u"), u.status().NativeID)
	best := u.trials()[0]
	model := filepath.Join(u.dir, "sortie-runs", u.status().ID, "trials", strconv.Itoa(best.Trial), "work", "model.pt")
	loss, err := exec.Command(testenv.Tools(t, "torch")+"/python", "-c", `import sys, torch; print("%.5f" % torch.load(sys.argv[1])["val_loss"])`, model).Output()
	testenv.Must(t, err)
	equal(t, "the collected model's loss", string(loss), fmt.Sprintf("%.5f\n", *best.Value))
	if slices.ContainsFunc(u.trials(), func(other run.TrialView) bool { return other.Value == nil || *other.Value < *best.Value }) {
		t.Error(u.ok("trials"))
	}
}

// BenchmarkSweepSubmit submits 1,000 trials to the rig. The peer is one run.
func BenchmarkSweepSubmit(b *testing.B) {
	u := newUser(b, "slurm", "--sbatch-option=--hold")
	u.write(map[string]string{"one.yaml": "run: 'true'", "sweep.yaml": "{run: 'true', sweep: {params: {x: {min: 1, max: 1000, type: int}}}}"})
	u.ok("cancel", u.submit("one.yaml"))
	var took [2]time.Duration
	for b.Loop() {
		for i, file := range []string{"one.yaml", "sweep.yaml"} {
			began := time.Now()
			id := u.submit(file)
			took[i] += time.Since(began)
			u.ok("cancel", id)
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(took[1].Seconds()/took[0].Seconds(), "x-one-run")
}
