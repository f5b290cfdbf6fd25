//go:build e2e && linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/sortie/sortie/test/testenv"
)

// The tests in this file are about the folder in which a job works, and about what comes home from it.

func TestNodesAndAttemptsShareOneFolder(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		u.job(`
num_nodes: 2
retries: 1
setup: '[ $SORTIE_NODE_RANK = 1 ] || sleep 1; echo $SORTIE_NODE_RANK >> setups'
run: |
  pwd >> "paths.$SORTIE_NODE_RANK"; [ -z "$(ls -A "$SORTIE_SCRATCH")" ]; touch "$SORTIE_SCRATCH/mine"
  touch $SORTIE_ATTEMPT.$SORTIE_NODE_RANK; until [ -e $SORTIE_ATTEMPT.0 -a -e $SORTIE_ATTEMPT.1 ]; do sleep 0.1; done
  [ $SORTIE_ATTEMPT = 2 ]
`)
		u.ok("run")
		equal(t, "the order of setups", u.collected("work/setups"), "0\n1\n0\n1\n")
		work := u.root + "/runs/" + u.status().ID + "/job/files/work\n"
		equal(t, "the paths", u.collected("work/paths.0")+u.collected("work/paths.1"), strings.Repeat(work, 4))
	}, hostKinds...)
}

func TestContainerHasTheFolderAtTheSamePath(t *testing.T) {
	inEachEngine(t, func(t *testing.T, u *user) {
		u.saveImage("image.tar", busybox(t, "one", runtime.GOARCH))
		u.job(`
run: pwd -P > $SORTIE_ROLE; until test -e boxed -a -e bare; do sleep 1; done
roles: {boxed: {image: "docker-archive:image.tar"}, bare: {}}`)
		u.ok("run")
		equal(t, "the path in the container", u.collected("work/boxed"), u.collected("work/bare"))
	})
}

func TestSetupThatCannotBeRepeatedNamesTheKey(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local")
	const job = "num_nodes: 2\nsetup: mkdir lib\nrun: echo $SORTIE_NODE_RANK > lib/rank\n"
	u.job(job)
	u.try("run").exits(1).says("fix:      set `workspace: per-node`")
	u.job(job + "workspace: per-node")
	u.ok("run")
	equal(t, "each node's file", u.collected("work/lib/rank")+u.collected("work.1/lib/rank"), "0\n1\n")
}

func TestWhatIsWrittenAboveTheWorkingFolderComesHome(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		u.job(`{retries: 1, run: 'mkdir -p ../models; echo $SORTIE_ATTEMPT >> ../models/model.pt; echo x > ../../log; [ $SORTIE_ATTEMPT = 2 ]'}`)
		u.ok("run").says("through .., is in sortie-runs/")
		equal(t, "the files", u.collected("parent/models/model.pt")+u.collected("grandparent/log"), "1\n2\nx\n")
	}, "local", "vertex")
}

func TestBatchScriptsOwnSrunAndSubmitFolder(t *testing.T) {
	t.Parallel()
	const script = `srun sh probe.sh
d=$(mktemp -d); cd $d; echo weights > model.pt; cp model.pt $SLURM_SUBMIT_DIR/; rm -r $d`
	for name, c := range map[string]struct{ option, job string }{
		"with the target's nodes": {"--nodes=2", "run: bash job.sh"},
		"with the job's nodes":    {"--comment=none", "{num_nodes: 2, run: '[ $SORTIE_NODE_RANK = 1 ] || bash job.sh'}"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := newUser(t, "slurm", "--sbatch-option="+c.option)
			u.write(map[string]string{"job.sh": script, "probe.sh": `hostname > host.$SLURM_PROCID; echo '{"step": 1, "a": 1}' >> $SORTIE_METRICS`})
			u.job(c.job)
			u.ok("run")
			if first := u.collected("work/host.0"); first == u.collected("work/host.1") {
				t.Errorf("both tasks ran on %s", first)
			}
			equal(t, "what was copied back", u.collected("work/model.pt"), "weights\n")
		})
	}
}

// manySamples makes 100,000 small files, and saves its weights once more when it is told to stop.
const manySamples = `[ -d samples ] || for d in $(seq 100); do mkdir -p samples/$d; (cd samples/$d; touch $(seq 1000)); done
echo early $SORTIE_ATTEMPT >> weights.pt
trap 'echo final $SORTIE_ATTEMPT >> weights.pt; exit 1' TERM
echo made $SORTIE_ATTEMPT; sleep 600 & wait`

func TestNoEndingOnSlurmLosesAFile(t *testing.T) {
	t.Parallel()
	u := newUser(t, "slurm")
	u.write(map[string]string{"train.sh": manySamples})
	u.job("{run: exec sh train.sh, resume: true}")
	kept := func(id, weights string) {
		t.Helper()
		u.try("wait")
		u.try("rm", id).exits(1).says("has 100001 files")
		data, err := os.ReadFile(u.hostPath(u.root + "/runs/" + id + "/job/files/work/weights.pt"))
		testenv.Must(t, err)
		equal(t, "the weights", string(data), weights)
	}
	// Making the files is most of the cost, so each run takes over those of the one before.
	submit := func(from string, flags ...string) string {
		id := u.submit(flags...)
		if from != "" {
			work := "/job/files/work"
			u.eventually("it has started", func() bool { return strings.Contains(u.ok("logs").out(), "started") })
			testenv.Must(t, os.Rename(u.hostPath(u.root+"/runs/"+from+work+"/samples"), u.hostPath(u.root+"/runs/"+id+work+"/samples")))
		}
		u.awaitLog("made 1", 1)
		return id
	}
	const takeOver = "echo started; until [ -d samples ]; do sleep 0.1; done; exec sh train.sh"

	cancelled := submit("")
	u.ok("cancel")
	kept(cancelled, "early 1\nfinal 1\n")

	killed := submit(cancelled, "--", takeOver)
	u.kill(killed, syscall.SIGSTOP, "runner") // None may clear up after another.
	u.kill(killed, syscall.SIGKILL)
	kept(killed, "early 1\n")

	requeued := submit(killed, "--time", "30s", "--", takeOver)
	u.awaitLog("made 2", 1)
	u.admin("login", "scancel "+u.status().NativeID)
	kept(requeued, "early 1\nfinal 1\nearly 2\nfinal 2\n")
	u.ok("status").says("[1] ended: reached its time limit")
}

func TestTimeLimitLetsACheckpointBeFinished(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local")
	// The second write begins ahead of the limit, and ends well after it.
	u.write(map[string]string{"train.sh": `[ $SORTIE_ATTEMPT = 1 ] || exec cat last.pt
		echo old > last.pt; sleep 7; (printf half; sleep 6; echo ' and half') > last.pt; sleep 600`})
	u.job("{run: sh train.sh, resume: true, resources: {time: 10s}}")
	if got := u.ok("run").out(); got != "half and half\n" && got != "old\n" { // A busy machine may reach the limit before the write.
		t.Errorf("the second attempt finds %q", got)
	}
}

func TestMemoryMappedFileComesHomeAsItEnded(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "python3")
	u := newUser(t, "vertex")
	wait, proceed := u.gate("proceed")
	u.write(map[string]string{"count.py": `import mmap, os
f = open("counts", "w+b"); f.truncate(1); m = mmap.mmap(f.fileno(), 1)
m[:] = b"1"; os.system("` + wait + `"); m[:] = b"2"`})
	u.job("{run: python3 count.py, limits: {mirror_interval: 1s}}")
	id := u.submit()
	u.eventually("the first value is saved", func() bool {
		u.ok("collect")
		data, _ := os.ReadFile(filepath.Join(u.dir, "sortie-runs", id, "work/counts"))
		return string(data) == "1"
	})
	proceed()
	u.ok("wait")
	u.ok("collect")
	equal(t, "the last value", u.collected("work/counts"), "2")
}

func TestSmallFilesComeHomeWhenTheLargeCannot(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local")
	u.ok("run", "--", "truncate -s 1200M model.pt; echo 0.93 | tee result.txt").says("left 1 file, 1.2 GB, on there")
	equal(t, "the result and the log", u.collected("work/result.txt")+u.collected("logs/main.0.attempt1.log"), "0.93\n0.93\n")
	equal(t, "what is at home", fmt.Sprint(files(t, filepath.Join(u.dir, "sortie-runs", u.status().ID, "work"))), "[result.txt]")
	u.try("rm", "latest").exits(1).says("2 files, 1.2 GB", "--force")
	u.ok("rm", "--force", "latest")
}

func TestCollectLosesNothingOfTheUsers(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local")
	first := u.submit("--", "echo result > notes.txt; echo w > model.pt; (umask 077; echo key > key)")
	u.ok("wait")
	u.ok("collect", "--to", "results")
	if info, err := os.Stat(u.dir + "/results/work/key"); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the private file is %v (%v)", info, err)
	}
	read := func(name string) string {
		data, err := os.ReadFile(u.dir + "/results/work/" + name)
		testenv.Must(t, err)
		return string(data)
	}

	u.write(map[string]string{"results/work/notes.txt": "my edit", ".sortieignore": "results"})
	testenv.Must(t, os.Remove(u.root+"/runs/"+first+"/job/files/work/model.pt")) // A purge does this.
	u.try("collect", "--to", "results").says("kept your own version of work/notes.txt")
	equal(t, "the edit, and the only copy of the model", read("notes.txt")+read("model.pt"), "my editw\n")

	u.ok("run", "--no-collect", "--", "echo B > other")
	u.try("collect", "--to", "results").exits(1).says("has the files of run " + first)
	u.ok("rm", first)
}

func TestRmSparesWhatHasNotComeHome(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local")
	wait, finish := u.gate("finish")
	id := u.submit("--", "echo early | tee r.csv; "+wait+"; echo final >> r.csv")
	u.awaitLog("early\n", 1)
	u.eventually("the file is home", func() bool { return strings.Contains(u.ok("collect").String(), "1 file") })
	u.write(map[string]string{"sortie-runs/" + id + "/work/r.csv": "my edit"})
	finish()
	u.ok("wait")
	u.try("collect").says("kept your own version")
	u.try("rm", id).exits(1).says("never collected in full")

	u.try("run", "--", "echo w > ../../../model.pt").says("the job wrote model.pt three folders up")
	u.try("rm", "latest").exits(1).says("model.pt")
}

func TestRmSparesTheTrialsThatWereNotCollected(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local")
	u.job("{run: 'echo $SORTIE_PARAM_SEED > model; : \"$@\"', sweep: {params: {seed: [1, 2]}}}")
	u.ok("run", "--no-collect")
	u.ok("collect", "--trials", "1")
	u.try("rm", "latest").exits(1).says("never collected in full")
	u.ok("collect", "--trials", "all")
	u.ok("rm", "latest")
}

func TestInputsTopBelongsToTheRun(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		u.write(map[string]string{"data/train.zip": "zip\n", "data/images/1.png": "png\n"})
		testenv.Must(t, os.Chmod(u.dir+"/data/train.zip", 0o755))
		u.job(`{inputs: {data: ./data}, run: 'ls data; find data -type f | wc -l; touch data/train.zip.lock; mkdir $SORTIE_INPUT_DATA/processed; echo r > data/processed/r'}`)
		for range 2 {
			u.ok("run").prints("images\ntrain.zip\n2\n").says("collected 2 files")
		}
		equal(t, "what it has made", u.collected("work/data/processed/r"), "r\n")
		if u.kind == "slurm" { // Elsewhere the job is root, who may.
			u.try("run", "--", "touch data/images/1.lock").exits(1).says("writes to data/images/1.lock, and the input data is read-only")
		}

		// This takes root, or the file's owner.
		const spoil = "cat data/images/1.png; chmod u+w data/images/1.png; echo gif > data/images/1.png"
		for range 2 {
			u.ok("run", "--", spoil).prints("png\n")
			equal(t, "its edit", u.collected("work/data/images/1.png"), "gif\n")
		}
	}, "local", "slurm")
}

func TestCommandThatLeavesWorkRunningIsTold(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local")
	u.write(map[string]string{"train.sh": "touch started; sleep 600; touch model"})
	u.ok("run", "--", "(sh train.sh; echo done) & until [ -e started ]; do sleep 0.1; done; sleep 0.5").says("stopped `sleep 600`", "`wait`")
}

func TestEndedRunOfALargeProjectHoldsFewEntries(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local")
	tree := map[string]string{}
	for i := range treeFiles {
		tree[fmt.Sprintf("pkg%d/module%d/file%d.py", i/1000, i/50, i)] = fmt.Sprint(i)
	}
	u.write(tree)
	u.ok("run", "--", "for d in pkg*; do mkdir $d/__pycache__; touch $d/__pycache__/a.pyc; done; echo w > pkg3/model.pt").says("collected 1 file")
	if entries := entriesBelow(t, u.root+"/runs/"+u.status().ID); entries >= 100 {
		t.Errorf("its folder has %d entries", entries)
	}
}
