package process

import (
	"crypto/rand"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/test/testenv"
)

func TestFindsAndStopsEveryDescendant(t *testing.T) {
	testenv.Must(t, Adopt())
	// Each leaves an orphan, and has a child that ignores TERM.
	const trees, each = 10, 3
	for range trees {
		_, err := Start(exec.Command("sh", "-c", `(sleep 600 &); (trap '' TERM; exec sleep 600) & exec sleep 600`))
		testenv.Must(t, err)
	}
	defer StopAll(0)
	sleepers := func(children family) (pids []int) {
		queue := children(os.Getpid())
		for len(queue) > 0 {
			p := queue[0]
			queue = slices.Concat(queue[1:], children(p.pid))
			if p.name == "sleep" && !p.zombie {
				pids = append(pids, p.pid)
			}
		}
		return slices.Sorted(slices.Values(pids))
	}
	backoff.Until(t.Context(), time.Minute, func() bool { return len(sleepers(wholeFamily())) == trees*each })
	all := sleepers(wholeFamily())
	if got := sleepers(currentFamily()); len(all) != trees*each || !slices.Equal(got, all) {
		t.Errorf("found %v, and in the whole table %v", got, all)
	}
	StopAll(10 * time.Millisecond)
	for _, pid := range all {
		if _, exists := lookup(pid); exists {
			t.Errorf("process %d is left", pid)
		}
	}
}

func TestStopMarkedEndsOnlyTheMarked(t *testing.T) {
	mark := "PROCESS_TEST=" + rand.Text()
	sleep := func(variable string) *Child {
		cmd := exec.Command("sleep", "600")
		cmd.Env = []string{variable}
		child, err := Start(cmd)
		testenv.Must(t, err)
		t.Cleanup(func() { child.HangUp() })
		return child
	}
	marked := sleep(mark)
	other := sleep("NOT_" + mark)
	backoff.Until(t.Context(), time.Minute, func() bool { return len(Marked(mark)) > 0 })

	StopMarked(t.Context(), mark, time.Minute)
	if exit := marked.Wait(); exit.Signal() != syscall.SIGTERM {
		t.Errorf("the marked process %s", exit)
	}
	if _, alive := Identify(other.PID); !alive {
		t.Error("the other process has ended too")
	}
}

func TestNotifyReachesTasksThroughSrun(t *testing.T) {
	// The stand-in has no handler, as srun has none. The script exits with 128 and the signal that ended it.
	const start = `ln -s "$(command -v sleep)" srun; ./srun 600 & wait $!`
	for name, c := range map[string]struct {
		script     string
		signal     syscall.Signal
		sent, code int
	}{
		"srun gets it":            {script: start, signal: syscall.SIGUSR1, sent: 1, code: 128 + int(syscall.SIGUSR1)},
		"the script traps it":     {script: `trap 'kill $!; exit 5' USR1; ` + start, signal: syscall.SIGUSR1, sent: 1, code: 5},
		"srun would kill on TERM": {script: start, signal: syscall.SIGTERM},
	} {
		t.Run(name, func(t *testing.T) {
			cmd := exec.Command("sh", "-c", c.script)
			cmd.Dir = t.TempDir()
			child, err := Start(cmd)
			testenv.Must(t, err)
			defer StopAll(0)
			backoff.Until(t.Context(), time.Minute, func() bool {
				return slices.ContainsFunc(currentFamily()(child.PID), func(p info) bool { return p.name == "srun" })
			})

			notice := Notify(c.signal, child)
			notice.Resume()
			if notice.Sent != c.sent {
				t.Fatalf("%d processes got the signal, want %d", notice.Sent, c.sent)
			}
			if c.sent > 0 {
				testenv.Equal(t, "the script's exit code", child.Wait().Code, c.code)
			}
		})
	}
}
