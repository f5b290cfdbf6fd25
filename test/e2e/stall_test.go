//go:build e2e && linux

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sortie/sortie/test/testenv"
)

type stackRow struct {
	Processes []string
	Stack     string
}

// awaitStall waits until the latest run is said to make no progress.
func (u *user) awaitStall() {
	u.t.Helper()
	u.eventually("the run is said to be stalled", func() bool {
		v := u.status()
		if v.State.Final() {
			u.t.Fatalf("the run has ended:\n%s%s", u.try("status").out(), u.try("logs").out())
		}
		return v.Stall != nil
	})
}

const lockNeverReleased = `import os, threading
lock = threading.Lock()
if os.environ["SORTIE_INDEX"] == "1":
    lock.acquire()
    lock.acquire()
while not lock.locked():
    pass
`

func TestStallIsReportedAndNothingIsKilled(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "python3")
	u := newUser(t, "slurm")
	u.write(map[string]string{"train.py": lockNeverReleased})
	u.job("{num_nodes: 2, run: nice -n 19 python3 train.py | tee log}")
	u.submit()
	u.awaitStall()

	u.ok("ls").says("running", "no progress for ")
	u.diagnosed("stalled", "main/0 waits in a loop at train.py:6", "main/1 waits for a lock at train.py:5")
	stacks := decode[[]stackRow](u.ok("stacks", "--json"))
	equal(t, "the first stack", fmt.Sprint(stacks[0]), "{[main/1] main thread\n  train.py:5 in <module>: lock.acquire()\n}")

	u.ok("cancel")
	u.ok("stacks").says("has ended", "train.py:5")
}

func TestStallLimitEndsTheAttemptAndRetriesGoOn(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		u.job("{limits: {stall: 3s}, retries: 1, run: 'echo up; sleep 600'}")
		u.try("run").exits(124).says("cause:    stalled: main/0 is at sleep")
		equal(t, "attempts", u.ended("failed stalled").Attempt, 2)
		u.ok("stacks").says("sleep: sleeping")
	}, "local", "gce")
}

// quietJobs each print nothing for about 12 s.
var quietJobs = map[string]string{
	"compute.py": "import time\nend = time.time() + 12\nwhile time.time() < end:\n    sum(range(30000))\n    time.sleep(0.01)\n",
	"slow.py":    "import time\ntime.sleep(12)\n",
	"imports.py": "import slow\n",
	"save.sh":    "for i in $(seq 24); do head -c 100000 /dev/zero; sleep 0.5; done | cat >$SORTIE_SCRATCH/model\n",
	"threads.py": "import time, concurrent.futures as f\nlist(f.ThreadPoolExecutor(1).map(lambda _: time.sleep(0.5), range(24)))\n",
	"actor.py":   "import threading\nlock = threading.Lock()\nlock.acquire()\nlock.acquire()\n",
}

func TestQuietJobsRaiseNoAlarm(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "python3")
	u := newUser(t, "local")
	u.write(quietJobs)
	runs := map[string]string{}
	for name, job := range map[string]string{
		"a silent loop":      "run: python3 compute.py",
		"a slow import":      "run: python3 imports.py",
		"a pool of threads":  "run: python3 threads.py",
		"a long save":        "run: sh save.sh",
		"a sleeping service": "run: python3 compute.py\nservices: {idle: {run: sleep 600}}",
		"waiting actors":     "roles: {learner: {primary: true, run: python3 compute.py}, actor: {procs_per_node: 2, run: python3 actor.py}}",
	} {
		u.job("limits: {stall: 4s}\n" + job)
		runs[name] = u.submit()
	}
	for name, id := range runs {
		if s := u.try("wait", id); s.code != 0 || strings.Contains(s.stderr.String(), "no progress") {
			t.Errorf("%s: %s", name, s)
		}
	}
}
