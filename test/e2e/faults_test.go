//go:build e2e && linux

package e2e

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/target"
	"github.com/sortie/sortie/test/slurmrig"
	"github.com/sortie/sortie/test/testenv"
)

// The tests in this file do real harm to a real cluster.

// ledger returns a shell command that notes its run outside the store, and a function that lists those that have, in order of id.
func (u *user) ledger() (sign string, signed func() []string) {
	file := u.there + "/ledger"
	return "echo $SORTIE_RUN_ID >>" + file + "; ", func() []string {
		data, _ := os.ReadFile(u.hostPath(file))
		return slices.Sorted(slices.Values(strings.Fields(string(data))))
	}
}

// succeeded lists the runs that have, in order of id.
func (u *user) succeeded() (ids []string) {
	for _, r := range u.list("--all", "--state", "succeeded") {
		ids = append(ids, r.ID)
	}
	return slices.Sorted(slices.Values(ids))
}

// awaitStored waits until some run's folder has a file.
func (u *user) awaitStored(key string) {
	u.t.Helper()
	u.eventually(key+" is stored", func() bool {
		found, _ := fs.Glob(os.DirFS(u.hostPath(u.root)), key)
		return found != nil
	})
}

// markSweep leaves the mark of a gc that is under way, which holds a submit up just after it has stored its plan.
func (u *user) markSweep() (unmark func()) {
	mark := u.root + "/sweeps/" + strings.Repeat("A", 26)
	u.admin("login", "install -d -o alice "+u.root+" "+u.root+"/sweeps; touch "+mark)
	return func() { testenv.Must(u.t, os.Remove(u.hostPath(mark))) }
}

func TestClientKilledAtRandomMoments(t *testing.T) {
	t.Parallel()
	u := newUser(t, "slurm")
	sign, signed := u.ledger()
	u.job("run: " + sign + "for i in $(seq 20); do seq 9999 >$i; done; seq 9999")
	u.ok("check")
	began := time.Now()
	u.ok("run")
	took, random := time.Since(began), rand.New(rand.NewPCG(1, 2))
	const rounds = 8
	for round := range rounds {
		u.write(map[string]string{"edited": fmt.Sprint(round)})
		s := u.start("run")
		time.Sleep(time.Duration(float64(took) * (float64(round) + random.Float64()) / rounds))
		_ = s.cmd.Process.Kill() // it may have ended
		s.wait()
	}
	for _, r := range u.list("--all") {
		if r.State == run.Preparing { // its submit may never arrive
			u.ok("cancel", r.ID)
		} else {
			u.ok("wait", r.ID)
			u.ok("collect", r.ID).says("collected 20 files")
			last, err := os.ReadFile(u.dir + "/sortie-runs/" + r.ID + "/work/20")
			testenv.Must(t, err)
			equal(t, "lines collected", strings.Count(string(last), "\n"), 9999)
		}
	}
	listed := fmt.Sprint(u.list("--all"))
	if ran := signed(); len(slices.Compact(signed())) != len(ran) || slices.ContainsFunc(ran, func(id string) bool { return !strings.Contains(listed, id) }) {
		t.Errorf("%q ran, and ls shows %s", ran, listed)
	}
	u.ok("run")
}

func TestLinkCutDuringTheSubmit(t *testing.T) {
	t.Parallel()
	u := newUser(t, "slurm")
	sign, signed := u.ledger()
	unmark := u.markSweep()
	s := u.start("run", "--", sign+"echo ran")
	u.awaitStored(run.Folder("*").Plan())
	u.link.cut()
	u.awaitStored(run.Folder("*").Fate())
	equal(t, "the state while both calls wait for the gc", u.status().State, run.Preparing)
	unmark()
	s.wait().exits(0).prints("ran\n").says("lost the connection")
	equal(t, "what ran", fmt.Sprint(signed()), fmt.Sprint(u.succeeded()))
}

func TestPacksPurgedWhileARunIsQueued(t *testing.T) {
	t.Parallel()
	u := newUser(t, "slurm")
	u.write(map[string]string{"a": "content"})
	u.addTarget("held", "--sbatch-option=--hold")
	u.submit("--on", "held", "--", "cat", "a")
	u.admin("login", "rm -r "+u.root+"/packs; scontrol release "+u.status().NativeID)
	u.try("wait").exits(125).says("scratch purge")
	u.ended("failed setup-failed")
	u.try("rerun", "--on", "there").exits(125).says("scratch purge", "sortie run")
	u.ok("run", "--", "cat", "a").prints("content")
}

// Each submit needs the very packs that the gc has found unused.
func TestGCRacesASubmit(t *testing.T) {
	t.Parallel()
	u := newUser(t, "slurm")
	u.write(map[string]string{"a": "content"})
	u.ok("run", "--", "true")
	random := rand.New(rand.NewPCG(3, 4))
	for round := range 4 {
		u.ok("rm", "latest")
		gc := u.start("gc", "--on", "there", "--older-than", "0s")
		time.Sleep(time.Duration((float64(round) + random.Float64()) * float64(300*time.Millisecond)))
		u.ok("run", "--", "cat", "a").prints("content")
		gc.wait().exits(0)
	}
}

func TestLaptopsStateIsDeleted(t *testing.T) {
	t.Parallel()
	u := newUser(t, "slurm")
	ended := u.submit("--", "echo model >file; exit 3")
	u.try("wait").exits(3)
	live := u.submit("--", "echo up; sleep 600")
	u.awaitLog("up", 1)
	// Only the laptop knows which folder a run came from.
	before := strings.ReplaceAll(u.ok("ls", "--json").out(), fmt.Sprintf(",\n    \"project\": %q", u.dir), "")

	testenv.Must(t, os.RemoveAll(u.home))
	shareRunner(t, u.home+"/cache")
	u.addTarget("there", "--default")
	equal(t, "runs", len(u.list()), 0)
	u.ok("ls", "--refresh", "--json").prints(before)
	u.ok("collect", ended).says("collected 1 file")
	u.ok("cancel", live)
	u.ended("cancelled cancelled")
}

func TestScancelTakesTheSecretsAlong(t *testing.T) {
	t.Parallel()
	u := newUser(t, "slurm")
	u.env = append(u.env, "TOKEN=secret")
	u.job("{run: echo up; sleep 600, secrets: [TOKEN], resume: true}")
	id := u.submit()
	u.awaitLog("up", 1)
	secrets := u.hostPath(u.root + "/" + run.Folder(id).Secrets())
	_, err := os.Stat(secrets)
	testenv.Must(t, err)
	u.admin("login", "scancel "+u.status().NativeID)
	u.leavesNoProcess(id)
	if _, err := os.Stat(secrets); err == nil {
		t.Error("the secrets are left")
	}
}

func TestKilledNodeLeavesItsFinishedFiles(t *testing.T) {
	t.Parallel()
	u := newUser(t, "slurm")
	id := u.submit("--num-nodes", "2", "--", "[ $SORTIE_NODE_RANK = 1 ] || exec sleep 600; echo model >file")
	u.eventually("one process has finished", func() bool { return u.status().Roles[0].Succeeded == 1 })
	u.kill(id, syscall.SIGKILL, "runner node --node 1")
	u.try("wait")
	u.ended("failed node-lost")
	u.ok("collect")
	equal(t, "its file", u.collected("work/file"), "model\n")
}

func TestFinishedFilesOutlastTheWholeRunner(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local")
	u.env = append(u.env, "TMPDIR="+u.there)
	u.job("{procs_per_node: 2, run: '[ $SORTIE_INDEX = 0 ] || exec sleep 600; echo model >file'}")
	id := u.submit()
	u.eventually("one process has finished", func() bool { return u.status().Roles[0].Succeeded == 1 })
	u.kill(id, syscall.SIGSTOP) // so that none can clear up after another
	u.kill(id, syscall.SIGKILL)
	u.try("wait")
	u.ok("collect")
	equal(t, "its file", u.collected("work/file"), "model\n")

	// Nobody lived to remove the unchanged code.
	work := u.root + "/runs/" + id + "/job/files/work"
	equal(t, "what is left", fmt.Sprint(files(t, work)), "[file sortie.yaml]")
	u.ok("gc", "--on", "there", "--older-than", "0s")
	equal(t, "what is left after gc", fmt.Sprint(files(t, work)), "[file]")
}

// These take turns on one cluster, and each leaves it as it found it.
func TestClusterInTrouble(t *testing.T) {
	t.Parallel()
	r := ownRig(t, "RIG_SLURM_CONF=MessageTimeout=4")
	for name, test := range map[string]func(*testing.T, *slurmrig.Rig){
		"50 submits at once":        fiftySubmitsAtOnce,
		"slurmctld is down":         controllerIsDown,
		"the node's disk is full":   nodeIsFull,
		"the store is full":         storeIsFull,
		"the laptop's disk is full": laptopIsFull,
	} {
		t.Run(name, func(t *testing.T) { test(t, r) })
	}
}

func fiftySubmitsAtOnce(t *testing.T, r *slurmrig.Rig) {
	u := newUserOf(t, r, "slurm")
	sign, signed := u.ledger()
	u.write(map[string]string{"a": "shared"})
	var all []*session
	for range 50 {
		all = append(all, u.start("run", "-d", "--", sign+"grep shared a"))
	}
	var ids []string
	for _, s := range all {
		ids = append(ids, strings.TrimSpace(s.wait().exits(0).out()))
	}
	u.ok(append([]string{"wait"}, ids...)...)
	slices.Sort(ids)
	equal(t, "what ran", fmt.Sprint(signed()), fmt.Sprint(ids))
	equal(t, "what ls shows", fmt.Sprint(u.succeeded()), fmt.Sprint(ids))
}

func controllerIsDown(t *testing.T, r *slurmrig.Rig) {
	u := newUserOf(t, r, "slurm")
	sign, signed := u.ledger()
	wait, proceed := u.gate("proceed")
	u.addTarget("held", "--sbatch-option=--hold")
	queued := u.submit("--on", "held", "--", sign+"true")
	job := u.status().NativeID
	follower := u.start("run", "--", sign+"echo up; "+wait+"; echo model >file").awaits("up\n")

	u.admin("login", "scontrol shutdown slurmctld; while pidof slurmctld; do sleep 0.1; done")
	proceed()
	follower.wait().exits(0).says("collected 1 file")
	u.ok("status", queued).says("queued", "does not answer")
	u.try("run", "-d", "--", sign+"true").exits(125).says("Slurm does not answer")

	u.admin("login", "setsid slurmctld </dev/null >/dev/null 2>&1; until scontrol release "+job+"; do sleep 0.2; done")
	u.ok("wait", queued)
	equal(t, "what ran", fmt.Sprint(signed()), fmt.Sprint(u.succeeded()))
}

// smallDisk mounts one on a node, for as long as the test lasts.
func (u *user) smallDisk(node, folder, options string) {
	u.admin(node, fmt.Sprintf("mkdir -p %[1]s; mount -t tmpfs -o uid=%d,%s small %[1]s", folder, slurmrig.UID, options))
	u.t.Cleanup(func() { u.admin(node, "umount -l "+folder) })
}

func nodeIsFull(t *testing.T, r *slurmrig.Rig) {
	u := newUserOf(t, r, "slurm", "--sbatch-option=--nodelist=c1")
	u.smallDisk("c1", "/tmp", "size=1m")
	s := u.try("run", "--", "echo model >file; cat /dev/zero >$SORTIE_SCRATCH/fill || seq 50000; exit 3").exits(3)
	s.says("No space left on device")
	equal(t, "lines in the log", strings.Count(s.out(), "\n"), 50001)
	equal(t, "the file", u.collected("work/file"), "model\n")

	equal(t, "what is left on the node", u.admin("c1", "ls -A /tmp"), "")
}

// Each node of the rig has its own mounts, so only on an ssh target do both sides see this one.
func storeIsFull(t *testing.T, r *slurmrig.Rig) {
	const root = "/home/alice/store"
	u := newUserOf(t, r, "ssh", "--root", root)
	u.smallDisk("login", root, "size=2m,nr_inodes=200")
	u.write(map[string]string{"a": "first"})
	u.ok("run", "--name", "old", "--", "true")
	u.write(map[string]string{"a": "second"})

	// It fills up while the job runs, and nothing more can be written there, the result included.
	wait, proceed := u.gate("proceed")
	s := u.start("run", "--", "echo model >file; echo up; "+wait+"; echo next >more").awaits("up\n")
	u.ok("rm", "old")
	u.admin("login", "cd "+root+"; cat /dev/zero >fill || true; for i in $(seq 200); do touch fill$i 2>/dev/null || break; done")
	proceed()
	if s.wait().code == 0 {
		t.Fatal(s)
	}
	equal(t, "what it had written", u.collected("work/file"), "model\n")

	u.admin("login", "cd "+root+"; rmdir sweeps || true; for i in $(seq 200); do touch more$i 2>/dev/null || break; done")
	u.try("run", "--", "true").exits(125).says("no space left")
	if freed := decode[[]target.Freed](u.ok("gc", "--on", "there", "--older-than", "0s", "--json")); freed[0].Files == 0 {
		t.Error("gc freed nothing")
	}
}

// The login node plays the laptop, since a test may mount things there.
func laptopIsFull(t *testing.T, r *slurmrig.Rig) {
	u := newUserOf(t, r, "login/slurm")
	u.home = u.there + "/disk/home"
	u.smallDisk("login", u.there+"/disk", "size=1m")
	u.addTarget("there", "--default")
	u.admin("login", "cat /dev/zero >"+u.there+"/disk/fill || true")
	u.write(map[string]string{"a": ""})
	u.ok("run", "--no-collect", "--", "seq 9999 >file; echo ran").prints("ran\n").says("cannot update the local list", "ls --refresh")

	u.admin("login", "truncate -s -32K "+u.there+"/disk/fill")
	equal(t, "runs", len(u.list("--refresh")), 1)
	to := u.there + "/disk/results"
	u.try("collect", "--to", to).exits(1).says("no space left")
	equal(t, "half-written files", u.admin("login", "ls -A "+to+"/work"), "")
	u.admin("login", "rm "+u.there+"/disk/fill")
	u.ok("collect", "--to", to)
	equal(t, "the last line", u.admin("login", "tail -1 "+to+"/work/file"), "9999")
}
