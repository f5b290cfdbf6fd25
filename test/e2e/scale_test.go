//go:build e2e && linux

package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// work does something, and returns its time and its peak memory in MB.
type work func() (time.Duration, float64)

// tenfold compares some work at ten times its usual size with the usual. Neither ratio should pass 10.
func tenfold(b *testing.B, usual int, prepare func(size int) work) {
	works := []work{prepare(usual), prepare(10 * usual)}
	var times, memories [2][]float64
	for b.Loop() {
		for i, do := range works {
			syscall.Sync()
			took, peak := do()
			times[i], memories[i] = append(times[i], took.Seconds()), append(memories[i], peak)
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(times[1]), "s")
	b.ReportMetric(median(memories[1]), "MB")
	b.ReportMetric(median(times[1])/median(times[0]), "x-time")
	b.ReportMetric(median(memories[1])/median(memories[0]), "x-memory")
}

// measuredRun returns the time of a whole run, and the peak memory of its largest process, the client included.
func (u *user) measuredRun() (time.Duration, float64) {
	began := time.Now()
	s := u.start("run", "-d")
	client := peakMemory(s.exited, func() []int { return []int{s.cmd.Process.Pid} })
	id := strings.TrimSpace(s.wait().exits(0).out())
	var pids []int
	var listed time.Time
	s = u.start("wait")
	runner := peakMemory(s.exited, func() []int {
		if time.Since(listed) > 5*time.Second || pids == nil { // reading all of /proc would slow the run
			pids, listed = u.runnersOf(id), time.Now()
		}
		return pids
	})
	s.wait().exits(0)
	return time.Since(began), max(client, runner)
}

// runnersOf returns a run's leader and its first node, once both are there.
func (u *user) runnersOf(id string) []int {
	all := u.processesOf(id)
	maps.DeleteFunc(all, func(_ int, command string) bool {
		return !strings.Contains(command, "runner lead") && !strings.Contains(command, "runner node --node 0")
	})
	if len(all) < 2 {
		return nil
	}
	return slices.Collect(maps.Keys(all))
}

// rollCall ends once every actor has started. They meet in a file, since thousands would overflow a socket's queue.
const rollCall = `
envs: {ROLLS: %q}
roles:
  learner:
    primary: true
    run: roll=$ROLLS/$SORTIE_RUN_ID; touch $roll; until [ $(wc -l <$roll) = $SORTIE_ACTOR_COUNT ]; do sleep 0.1; done
  actor:
    num_nodes: %d
    procs_per_node: 20
    run: echo hello; echo >>$ROLLS/$SORTIE_RUN_ID; exec sleep 600
`

func BenchmarkTenfold(b *testing.B) {
	b.Run("files", func(b *testing.B) {
		tenfold(b, treeFiles, func(files int) work {
			u := newUser(b, "local")
			writeTree(b, u.dir, files)
			u.job("{run: 'true', limits: {snapshot_size: 4GB, snapshot_files: 300000}}")
			return func() (time.Duration, float64) {
				u.forgetsSnapshots()
				return u.measuredRun()
			}
		})
	})
	b.Run("runs", func(b *testing.B) {
		tenfold(b, 10_000, func(runs int) work {
			u := newUser(b, "local")
			u.hasHad(runs)
			return func() (time.Duration, float64) { return u.measured("ls") }
		})
	})
	b.Run("log", func(b *testing.B) {
		tenfold(b, logSize, func(size int) work {
			u := newUser(b, "slurm")
			return func() (time.Duration, float64) {
				defer func() { u.ok("rm", "latest") }()
				return drained(b, u.command("run", "--no-collect", "--", fmt.Sprintf(chatter, size)).cmd, int64(size))
			}
		})
	})
	b.Run("processes", func(b *testing.B) {
		tenfold(b, 32, func(nodes int) work {
			u := newUser(b, "local")
			u.job(fmt.Sprintf(rollCall, u.there, nodes))
			return u.measuredRun
		})
	})
}
