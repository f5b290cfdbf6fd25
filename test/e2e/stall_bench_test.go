//go:build e2e && linux

package e2e

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"
)

// BenchmarkStacks takes the stacks of 640 Python processes.
func BenchmarkStacks(b *testing.B) {
	u := newUser(b, "local")
	u.write(map[string]string{"actor.py": "import time\nprint('up')\ntime.sleep(3600)\n"})
	u.job("{procs_per_node: 640, run: python3 -S actor.py}")
	u.submit()
	u.awaitLog("up\n", 640)

	var times []float64
	var lines int
	for b.Loop() {
		began := time.Now()
		s := u.ok("stacks")
		times = append(times, time.Since(began).Seconds())
		s.says("main/0-639, 640 processes")
		lines = strings.Count(s.out(), "\n")
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(times), "s")
	b.ReportMetric(float64(lines), "lines")
}

// BenchmarkWatching sets the CPU time of a run's runners, with all that they do, beside that of its busy and silent process.
// Silence is the costly case, since output is proof enough of progress.
func BenchmarkWatching(b *testing.B) {
	u := newUser(b, "local")
	u.write(map[string]string{"train.py": "print('up')\nwhile True:\n    x = sum(range(1000))\n"})
	id := u.submit("--", "python3", "train.py")
	u.awaitLog("up\n", 1)

	cpuTimes := func() (runners, job float64) {
		for pid, command := range u.processesOf(id) {
			if strings.Contains(command, "--run "+id) {
				runners += cpuTimeOf(pid)
			} else {
				job += cpuTimeOf(pid)
			}
		}
		return runners, job
	}
	runnersBefore, jobBefore := cpuTimes()
	for b.Loop() {
		time.Sleep(20 * time.Second)
	}
	runners, job := cpuTimes()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(100*(runners-runnersBefore)/(job-jobBefore), "%-of-job")
}

// cpuTimeOf returns the nanoseconds that a process's threads have run.
func cpuTimeOf(pid int) (total float64) {
	threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	for _, thread := range threads {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%s/schedstat", pid, thread.Name()))
		ran, _, _ := strings.Cut(string(stat), " ")
		nanoseconds, _ := strconv.ParseFloat(ran, 64)
		total += nanoseconds
	}
	return total
}
