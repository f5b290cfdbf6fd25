//go:build e2e && linux

package e2e

import (
	"fmt"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sortie/sortie/test/fakegoogle"
	"github.com/sortie/sortie/test/testenv"
)

// BenchmarkManyActors starts a learner and 32 x 20 actors, has them meet, and
// stops them. The peer is a shell loop that starts and kills the same commands.
func BenchmarkManyActors(b *testing.B) {
	u := newUser(b, "local")
	var own, bare time.Duration
	for b.Loop() {
		u.job(fmt.Sprintf(manyActors, "true"))
		began := time.Now()
		u.ok("run", "--no-collect").says("met 640")
		own += time.Since(began)

		began = time.Now()
		testenv.Must(b, exec.Command("bash", "-c", `for i in $(seq 640); do bash -c 'exec sleep 600' & done; kill -9 $(jobs -p); wait`).Run())
		bare += time.Since(began)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(own.Seconds()/float64(b.N), "s/run")
	b.ReportMetric(own.Seconds()/bare.Seconds(), "x-shell-loop")

	wait, finish := u.gate("finish")
	u.job(fmt.Sprintf(manyActors, wait))
	id := u.submit()
	u.awaitLog("met 640", 1)
	var runner, job float64
	for pid, description := range u.processesOf(id) {
		rollup, _ := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid))
		var kB int
		if m := regexp.MustCompile(`(?m)^Pss: +(\d+)`).FindSubmatch(rollup); m != nil {
			kB, _ = strconv.Atoi(string(m[1]))
		}
		if strings.Contains(description, "--run "+id) {
			runner += float64(kB)
		} else {
			job += float64(kB)
		}
	}
	finish()
	u.ok("wait")
	b.ReportMetric(runner/1024/641, "runner-MB/process")
	b.ReportMetric(runner/job, "x-job-memory")
}

// peakMemory follows the peak resident memory, in MB, of the largest of some processes until done is closed.
func peakMemory(done <-chan struct{}, pids func() []int) (peak float64) {
	highWater := regexp.MustCompile(`VmHWM:\s+(\d+)`)
	for {
		for _, pid := range pids() {
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
			if m := highWater.FindSubmatch(status); m != nil {
				kB, _ := strconv.Atoi(string(m[1]))
				peak = max(peak, float64(kB)/1024)
			}
		}
		select {
		case <-done:
			return peak
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// measured runs a command, and returns its time and its peak memory in MB.
func (u *user) measured(args ...string) (time.Duration, float64) {
	began, s := time.Now(), u.start(args...)
	peak := peakMemory(s.exited, func() []int { return []int{s.cmd.Process.Pid} })
	s.wait().exits(0)
	return time.Since(began), peak
}

func timed(b *testing.B, name string, args ...string) time.Duration {
	began := time.Now()
	if output, err := exec.Command(name, args...).CombinedOutput(); err != nil {
		b.Fatalf("%s: %v: %s", name, err, output)
	}
	return time.Since(began)
}

// BenchmarkCheckpointInABucket saves 1 GB from a replica, restores it there and collects it. The peer is curl.
func BenchmarkCheckpointInABucket(b *testing.B) {
	u := newUser(b, "vertex")
	u.job(`{retries: 1, run: '[ $SORTIE_ATTEMPT = 2 ] || { head -c 1G /dev/urandom > model; cksum model > sum; exit 1; }; cksum model | cmp - sum'}`)
	home := filepath.Join(b.TempDir(), "home")
	var id string
	var runner, client float64
	versus(b, 0, func() time.Duration {
		id = u.submit()
		waiter := u.start("wait")
		runner = max(runner, peakMemory(waiter.exited, func() []int { return slices.Collect(maps.Keys(u.processesOf(id))) }))
		waiter.wait().exits(0)
		took, peak := u.measured("collect", "--to", home)
		client = max(client, peak)
		timed(b, "sh", "-ec", `cd "$0"/work; cksum model | cmp - sum; rm model`, home)
		return took
	}, func() time.Duration {
		// The model is the one large value of the run.
		var object string
		for name, content := range u.cloud.Objects(u.root + "/runs/" + id) {
			if len(content) == 1<<30 {
				object = strings.TrimPrefix(name, ownBucket+"/")
			}
		}
		took := timed(b, "curl", "-fsSo", home+"/peer", "-H", "Authorization: Bearer "+fakegoogle.User,
			u.cloud.URL+"/storage/v1/b/"+ownBucket+"/o/"+url.PathEscape(object)+"?alt=media")
		u.ok("rm", id)
		testenv.Must(b, os.RemoveAll(home))
		return took
	})
	b.ReportMetric(runner, "runner-MB")
	b.ReportMetric(client, "client-MB")
}

// BenchmarkWhy diagnoses a 1 GB training log that ends in an error. The peer is grep.
func BenchmarkWhy(b *testing.B) {
	u := newUser(b, "local")
	var block strings.Builder
	for step := 0; block.Len() < 16<<20; step++ {
		fmt.Fprintf(&block, "2026-03-01 10:%02d:%02d,%03d INFO [rank%d] epoch %d step %d/90000 loss=%.4f lr=%.2e error_rate=%.3f\n",
			step/60%60, step%60, step%1000, step%8, step/1000, step, 1/float64(step+1), 3e-4, float64(step%97)/100)
	}
	log, err := os.Create(u.dir + "/log")
	testenv.Must(b, err)
	for range 64 {
		fmt.Fprintf(log, "%s", &block)
	}
	fmt.Fprintln(log, "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.")
	testenv.Must(b, log.Close())
	u.ok("why", "--log", "log").says("cuda-oom")
	var own, grep time.Duration
	var memory float64
	for b.Loop() {
		took, peak := u.measured("why", "--log", "log")
		own, memory, grep = own+took, max(memory, peak), grep+timed(b, "grep", "-c", "Error", log.Name())
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(own.Seconds()/grep.Seconds(), "x-grep")
	b.ReportMetric(memory, "MB")
}
