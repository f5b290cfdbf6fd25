package progress

import (
	"strings"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/env/gpu"
	"github.com/sortie/sortie/internal/lib/pystack"
	"github.com/sortie/sortie/internal/store/secret"
	"github.com/sortie/sortie/test/testenv"
)

func TestVerdicts(t *testing.T) {
	asleep := sample{place: at("loss.block_until_ready()", 1)}
	synchronizing := sample{place: at("torch.cuda.synchronize()", 1), cpu: time.Second}
	busyWithNCCL := sample{place: at("loss.item()", 1), cpu: time.Second, usesNCCL: true}
	compiling := sample{place: at("model(x)", 1), cpu: time.Second, usesNCCL: true, faults: 500}
	locked := at("with lock:", 1)
	waking := sample{wakeUps: 1}
	for name, c := range map[string]struct {
		samples []sample
		traffic gpu.Traffic
		want    Verdict
	}{
		"asleep while the GPU computes":       {[]sample{asleep}, gpu.Moving, Progress},
		"asleep with no GPU":                  {[]sample{asleep}, gpu.UnknownTraffic, Idle},
		"waiting for a long kernel":           {[]sample{synchronizing}, gpu.Moving, Progress},
		"waiting for a GPU that waits":        {[]sample{synchronizing}, gpu.AtRest, Blocked},
		"spinning for NCCL":                   {[]sample{busyWithNCCL}, gpu.AtRest, Blocked},
		"busy beside a GPU that does not say": {[]sample{busyWithNCCL}, gpu.UnknownTraffic, Progress},
		"one rank compiles":                   {[]sample{busyWithNCCL, compiling}, gpu.AtRest, Progress},
		"a lock that is never released":       {[]sample{{place: locked}}, gpu.UnknownTraffic, Blocked},
		"a lock that a thread works under":    {[]sample{{place: locked, threadSwitches: 2}}, gpu.UnknownTraffic, Progress},
		"a monitor beside Python":             {[]sample{asleep, waking}, gpu.UnknownTraffic, Idle},
		"R that polls":                        {[]sample{{}, waking}, gpu.UnknownTraffic, Progress},
		"a shell that sleeps":                 {[]sample{{}, {}}, gpu.UnknownTraffic, Idle},
	} {
		var changes []change
		for _, now := range c.samples {
			changes = append(changes, change{then: sample{place: now.place}, now: now, elapsed: time.Second})
		}
		testenv.Equal(t, name, judge(changes, func() gpu.Traffic { return c.traffic }), c.want)
	}
}

func TestWhichThreadsHaveWork(t *testing.T) {
	const pool = stdlib + "concurrent/futures/thread.py"
	for name, c := range map[string]struct {
		files []string
		want  bool
	}{
		"the user's":             {[]string{"/work/train.py"}, true},
		"the user's, in a queue": {[]string{"/work/train.py", stdlib + "queue.py"}, false},
		"a pool's task":          {[]string{pool, stdlib + "socket.py"}, true},
		"an idle pool's":         {[]string{pool}, false},
		"a library's monitor":    {[]string{stdlib + "site-packages/wandb/monitor.py"}, false},
	} {
		frames := pystack.Thread{{File: stdlib + "threading.py"}}
		for _, file := range c.files {
			frames = append(frames, pystack.Frame{File: file})
		}
		testenv.Equal(t, name, hasWork(frames, func(pystack.Frame) []string { return nil }), c.want)
	}
}

func TestNoPartOfAKeyIsQuoted(t *testing.T) {
	w := Watcher{Redact: secret.Redactor{}.Text}
	for _, line := range []string{
		`connect(password="s3cr3t99#tail4567")`,
		`connect(` + strings.Repeat("a, ", 24) + `password="s3cr3t99tail4567tail4567")`,
	} {
		quoted := w.quote(pystack.Frame{File: "train.py", Line: 1}, func(pystack.Frame) []string { return []string{line} })
		if !strings.HasPrefix(quoted, "connect(") || strings.Contains(quoted, "s3cr3t") {
			t.Errorf("%s is quoted as %s", line, quoted)
		}
	}
}
