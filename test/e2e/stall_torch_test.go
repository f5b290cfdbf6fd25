//go:build e2e && prerelease && linux

package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/sortie/sortie/test/testenv"
)

// hangs has one way to hang for each value of its argument. Rank 1 is always at fault.
const hangs = `import sys, threading, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
fault = sys.argv[1] if dist.get_rank() == 1 else None
lock = threading.Lock()
class Data(torch.utils.data.Dataset):
    def __len__(self): return 8
    def __getitem__(self, i):
        if fault == "loader" and i == 3:
            time.sleep(3600)
        return i
for step, batch in enumerate(torch.utils.data.DataLoader(Data(), num_workers=1)):
    print("step", step)
    if step == 3 and fault == "skip":
        dist.recv(torch.ones(1), 0)
    if step >= 2 and fault == "lock":
        lock.acquire()
    if step == 3 and fault == "spin":
        work = dist.irecv(torch.ones(1), 0)
        while not work.is_completed():
            pass
    dist.all_reduce(torch.ones(1))
`

func TestHungRanksAreNamed(t *testing.T) {
	t.Parallel()
	for fault, want := range map[string]string{
		"skip":   "rank 1 waits in recv at train.py:14",
		"loader": "the data loader of rank 1 is at train.py:9",
		"lock":   "rank 1 waits for a lock at train.py:16",
		"spin":   "rank 1 waits in a loop at train.py:19",
	} {
		t.Run(fault, func(t *testing.T) {
			u := withExample(t, "slurm", "hello", "torch")
			u.write(map[string]string{"train.py": hangs})
			u.job("{num_nodes: 2, framework: torch, resources: {memory: 3GB}, run: python train.py " + fault + "}")
			u.submit()
			u.awaitStall()
			u.diagnosed("stalled", "rank 0 waits in all_reduce at train.py:21", want)
			if stacks := u.ok("stacks", "--all").out(); strings.Contains(stacks, "popen_fork") {
				t.Errorf("a loader's stack has its parent's frames:\n%s", stacks)
			}
		})
	}
}

func TestTimeLimitDuringAStallIsNotForWantOfTime(t *testing.T) {
	t.Parallel()
	u := newUser(t, "slurm")
	u.write(map[string]string{"train.py": "import threading\nlock = threading.Lock()\nlock.acquire()\nlock.acquire()\n"})
	u.try("run", "--time", "30s", "--", "python3", "train.py").exits(124)
	u.ended("failed time-limit")
	u.diagnosed("stalled", "main/0 waits for a lock at train.py:4")
}

func TestStacksAreTakenInAContainer(t *testing.T) {
	inEachEngine(t, func(_ *testing.T, u *user) {
		u.write(map[string]string{"train.py": "import time\nprint('up')\ntime.sleep(600)\n"})
		u.submit("--image=target:docker-archive:"+filepath.Join(testenv.Prefix, "render.tar"), "--", "python3", "train.py")
		u.awaitLog("up\n", 1)
		u.ok("stacks").says("train.py:3 in <module>: time.sleep(600)")
	})
}

// quietRanks has rank 1 work in silence for about 25 s, while rank 0 waits for it in a collective.
const quietRanks = `import os, sys, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
end = time.time() + 25
if dist.get_rank() == 1 and sys.argv[1] == "import":
    import slow
while dist.get_rank() == 1 and time.time() < end:
    if sys.argv[1] == "save":
        torch.save(torch.ones(100_000), os.environ["SORTIE_SCRATCH"] + "/model.pt")
        time.sleep(0.5)
    else:
        torch.ones(200, 200) @ torch.ones(200, 200)
dist.all_reduce(torch.ones(1))
`

func TestQuietRanksRaiseNoAlarm(t *testing.T) {
	t.Parallel()
	const ranks = "framework: torch, procs_per_node: 2, resources: {memory: 2GB}, run: python train.py "
	for name, job := range map[string]string{
		"compute": ranks + "compute",
		"import":  ranks + "import",
		"save":    ranks + "save",
		"service": ranks + "compute, services: {idle: {run: sleep 600}}",
		"actors":  "roles: {learner: {primary: true, " + ranks + "compute}, actor: {procs_per_node: 2, run: python actor.py}}",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := withExample(t, "slurm", "hello", "torch")
			u.write(map[string]string{"train.py": quietRanks, "slow.py": "import time\ntime.sleep(25)\n", "actor.py": quietJobs["actor.py"]})
			u.job("{limits: {stall: 10s}, " + job + "}")
			if s := u.ok("run"); strings.Contains(s.stderr.String(), "no progress") {
				t.Error(s)
			}
		})
	}
}
