package progress

import (
	"strings"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/lib/pystack"
	"github.com/sortie/sortie/test/testenv"
)

const (
	stdlib = "/env/lib/python3.12/"
	torch  = stdlib + "site-packages/torch/"
)

// at returns the place of a thread that is at a line of a script, and then in these calls.
func at(script string, line int, calls ...string) place {
	frames := pystack.Thread{{File: "/work/train.py", Function: "<module>", Line: line}}
	for _, call := range calls {
		space := strings.LastIndex(call, " ")
		frames = append(frames, pystack.Frame{File: call[:space], Function: call[space+1:], Line: len(frames)})
	}
	return placeOf(frames, func(f pystack.Frame) []string {
		if f.File != "/work/train.py" {
			return nil
		}
		return strings.Split(script, "\n")
	})
}

func TestWaitsAreRecognised(t *testing.T) {
	const c10d = torch + "distributed/distributed_c10d.py "
	for name, c := range map[string]struct {
		place place
		wait  wait
		words string
	}{
		"a collective":           {at("f()", 1, torch+"distributed/c10d_logger.py wrapper", c10d+"all_reduce"), inExchange, "in all_reduce"},
		"a barrier":              {at("f()", 1, c10d+"barrier"), spinning, "in barrier"},
		"asking for a rank":      {at("f()", 1, c10d+"get_rank"), noWait, ""},
		"a loader":               {at("f()", 1, torch+"utils/data/dataloader.py _get_data", stdlib+"queue.py get"), forLoader, "for its data loader"},
		"a lock":                 {at("lock.acquire()", 1), forLock, "for a lock"},
		"with a lock":            {at("with self._lock:", 1), forLock, "for a lock"},
		"with a block":           {at("with block:", 1), noWait, ""},
		"a process's lock":       {at("with x:", 1, stdlib+"multiprocessing/synchronize.py __enter__"), forLock, "for a lock"},
		"a thread":               {at("t.join()", 1, stdlib+"threading.py join"), sleeping, ""},
		"a GPU":                  {at("torch.cuda.synchronize()", 1), inExchange, "in synchronize"},
		"MPI":                    {at("comm.Barrier()", 1), spinning, "in Barrier"},
		"a spin's condition":     {at("while not work.is_completed():\n    pass\nx = 1", 1), spinning, "in a loop"},
		"a spin's body":          {at("while not done:\n    # wait\n    pass\nx = 1", 3), spinning, "in a loop"},
		"a spin on one line":     {at("while True: pass", 1), spinning, "in a loop"},
		"polling":                {at("while not ready():\n\ttime.sleep(1)", 2), sleeping, "in a loop"},
		"after a spin":           {at("while not done:\n    pass\ntime.sleep(5)", 3), noWait, ""},
		"a loop that works":      {at("while True:\n    time.sleep(1)\n    step()", 2), noWait, ""},
		"a timed loop":           {at("while time.time() < end:\n    pass", 1), noWait, ""},
		"work on one line":       {at("while not done: step()", 1), noWait, ""},
		"a condition that works": {at("while not solver.step():\n    pass", 2), noWait, ""},
		"a barrier function":     {at("loss = log_barrier(x) + solve(a, b)", 1), noWait, ""},
		"an event loop":          {at("f()", 1, stdlib+"asyncio/base_events.py _run_once", stdlib+"selectors.py select"), noWait, ""},
		"a launcher":             {at("", 1, torch+"distributed/elastic/agent/server/api.py run"), helping, ""},
		"no source":              {at("", 7), noWait, ""},
	} {
		if c.place.wait != c.wait || c.place.words != c.words {
			t.Errorf("%s: the wait is %d %q, want %d %q", name, c.place.wait, c.place.words, c.wait, c.words)
		}
	}
}

func TestMovesWithinAWaitAreNoMoves(t *testing.T) {
	const loader = torch + "utils/data/dataloader.py "
	testenv.Equal(t, "a loader's place", at("f()", 1, loader+"_get_data", stdlib+"queue.py get").key, at("f()", 1, loader+"_get_data").key)

	const spin = "while not ready():\n    pass"
	testenv.Equal(t, "a spin's place", at(spin, 1, "/work/util.py ready").key, at(spin, 2).key)
}

func TestWhatCountsAsProgress(t *testing.T) {
	working := at("fit()", 1)
	exchange := at("work.wait()", 1)
	barrier := at("barrier()", 1)
	importing := at("import big", 1, "<frozen importlib._bootstrap> _find_and_load")
	for name, c := range map[string]struct {
		place place
		now   sample
		want  bool
	}{
		"nothing":                          {working, sample{}, false},
		"one long call":                    {working, sample{cpu: time.Second}, true},
		"a program that is not Python":     {place{}, sample{cpu: time.Second}, true},
		"a monitor that wakes up":          {place{}, sample{wakeUps: 50, written: 900, read: 9000}, false},
		"a slow download":                  {working, sample{wakeUps: 1}, true},
		"a save":                           {barrier, sample{written: 1 << 20}, true},
		"a spin in a collective":           {exchange, sample{cpu: time.Second}, false},
		"a loop of collectives":            {exchange, sample{wakeUps: 3}, true},
		"a barrier that polls":             {barrier, sample{cpu: time.Second, wakeUps: 900}, false},
		"threads that work for the main":   {at("t.join()", 1, stdlib+"threading.py join"), sample{cpu: time.Second}, true},
		"a slow import":                    {importing, sample{stillFor: 20 * time.Minute}, true},
		"an import that will never finish": {importing, sample{stillFor: time.Hour}, false},
	} {
		c.now.place = c.place
		change := change{then: sample{place: c.place}, now: c.now, elapsed: time.Second}
		if got := change.isProgress() || change.isBusyWithWork(); got != c.want {
			t.Errorf("%s: progress is %v", name, got)
		}
	}
}

func TestFilesAreShownFromTheirTop(t *testing.T) {
	testenv.Equal(t, "the name", shortName("/run/work/src/data.py", "/run/work"), "src/data.py")
	testenv.Equal(t, "the name", shortName(torch+"optim/adam.py", "/run/work"), "torch/optim/adam.py")
	testenv.Equal(t, "the name", shortName(stdlib+"queue.py", "/run/work"), "queue.py")
	testenv.Equal(t, "the name", shortName("<frozen runpy>", "/run/work"), "<frozen runpy>")
}
