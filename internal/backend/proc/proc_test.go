//go:build unix

package proc_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/backend/backendtest"
	"github.com/sortie/sortie/internal/backend/proc"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/trace"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/test/testenv"
)

func TestMain(m *testing.M) { backendtest.Main(m) }

var key = run.Key{Run: "1t6qtcwern5m"}

func newBackend(t *testing.T) proc.Backend {
	host := &backend.Host{Env: shell.Current()}
	return proc.Local.Open(backend.Config{}, dir.Store(t.TempDir()), host).(proc.Backend)
}

func statusOf(t *testing.T, b proc.Backend) run.Status {
	t.Helper()
	statuses, err := b.Status(t.Context(), []run.Key{key})
	testenv.Must(t, err)
	return statuses[key]
}

// startSleeper starts a process that has these variables, and that lives until it is signalled or the test ends.
func startSleeper(t *testing.T, env ...string) *process.Child {
	cmd := exec.Command("sleep", "600")
	cmd.Env = env
	child, err := process.Start(cmd)
	testenv.Must(t, err)
	t.Cleanup(func() {
		select {
		case <-child.Done():
		default:
			child.KillGroup()
		}
	})
	return child
}

// claim makes a process of this host the run's owner.
func claim(t *testing.T, b proc.Backend, pid int) {
	host, _ := os.Hostname()
	identity, _ := process.Identify(pid)
	owner := run.Owner{Native: strconv.Itoa(pid), Host: host, Process: identity}
	testenv.Must(t, store.PutJSON(t.Context(), b.Store, run.Folder(key.Run).Owner(), owner))
}

// claimAndDie leaves the run with an owner that has been killed.
func claimAndDie(t *testing.T, b proc.Backend) {
	runner := startSleeper(t)
	claim(t, b, runner.PID)
	runner.KillGroup()
	runner.Wait()
}

func TestConformance(t *testing.T) {
	b := newBackend(t)
	backendtest.Run(t, b, b.Store, plan.Plan{Target: plan.Target{Kind: proc.Local.Name, Traits: proc.Local.Traits}})
}

func TestRequestShowsTheRunnersCommand(t *testing.T) {
	config := backend.Config{Access: backend.Access{Root: "/my root"}}
	request := proc.SSH.Draft(config, &plan.Plan{ID: key.Run})
	if request.Key != key || request.Text != "sortie runner lead --root '/my root' --run 1t6qtcwern5m\n" {
		t.Errorf("the request is %+v", request)
	}
}

func TestSSHTargetNeedsAHost(t *testing.T) {
	if err := proc.SSH.Complete(&backend.Config{}); !problem.Has(err, problem.BadValue) {
		t.Errorf("without a host the error is %v", err)
	}
	testenv.Must(t, proc.SSH.Complete(&backend.Config{Access: backend.Access{Host: "box"}}))
}

func TestLeadersPIDIsTheJobsID(t *testing.T) {
	position, err := proc.Local.Join(t.Context(), backend.StartInfo{})
	testenv.Must(t, err)
	if native, _ := position.Allocation.Job(); native != strconv.Itoa(os.Getpid()) {
		t.Errorf("the id is %q", native)
	}
}

func TestPrepareWarnsOfMissingGPUs(t *testing.T) {
	const twoA100s = "echo '0, GPU-a, NVIDIA A100'; echo '1, GPU-b, NVIDIA A100'"
	for _, c := range []struct {
		nvidiaSMI string
		wanted    plan.Resources
		want      string
	}{
		{twoA100s, plan.Resources{GPUs: 2, GPUType: "a100"}, ""},
		{twoA100s, plan.Resources{GPUs: 3}, "the job asks for 3 GPUs, and box has 2; its processes will share them"},
		{twoA100s, plan.Resources{GPUs: 1, GPUType: "H100"}, "box has no H100; the job will use its NVIDIA A100"},
		{
			"exit 9",
			plan.Resources{GPUs: 1},
			"the job asks for 1 GPU, and nvidia-smi finds none on box; it will run without",
		},
		{"exit 9", plan.Resources{}, ""},
	} {
		b := newBackend(t)
		b.Host.Env = shell.Environ{"PATH": testenv.Dir(t, map[string]string{"nvidia-smi": "#!/bin/sh\n" + c.nvidiaSMI})}
		p := &plan.Plan{Target: plan.Target{Name: "box"}, Roles: []plan.Role{{Nodes: 1, Resources: c.wanted}}}

		_, problems := b.Prepare(t.Context(), p, key)
		if problems.Error() != c.want || problems.Err() != nil {
			t.Errorf("%+v gives %#v", c.wanted, problems)
		}
	}
}

func TestRunOfAnotherHostIsLeftAlone(t *testing.T) {
	b := newBackend(t)
	owner := run.Owner{Host: "another-host", Process: process.Identity{PID: startSleeper(t).PID, Boot: "another-boot"}}
	testenv.Must(t, store.PutJSON(t.Context(), b.Store, run.Folder(key.Run).Owner(), owner))

	if status := statusOf(t, b); status.Phase != run.PhaseUnknown {
		t.Errorf("the status is %+v", status)
	}
	if err := b.Release(t.Context(), key); !problem.Has(err, problem.WrongHost) {
		t.Errorf("a release gives %v", err)
	}

	record := &run.Record{Plan: &plan.Plan{ID: key.Run}, Owner: &owner}
	if err := b.CheckPlace(t.Context(), record); !problem.Has(err, problem.WrongHost) {
		t.Errorf("while it runs, its place gives %v", err)
	}
	record.Result = &run.Result{}
	testenv.Must(t, b.CheckPlace(t.Context(), record))
}

func TestUnreadableClaimIsNotAbsent(t *testing.T) {
	b := newBackend(t)
	testenv.Write(t, string(b.Store), map[string]string{run.Folder(key.Run).Owner(): "{"})
	if statuses, err := b.Status(t.Context(), []run.Key{key}); err == nil {
		t.Errorf("the statuses are %+v", statuses)
	}
}

func TestKilledRunnerIsAbsent(t *testing.T) {
	b := newBackend(t)
	claimAndDie(t, b)
	want := run.Status{Phase: run.PhaseAbsent, Detail: "the runner was killed, or its host restarted"}
	if status := statusOf(t, b); status != want {
		t.Errorf("the status is %+v", status)
	}
}

func TestOrphansKeepARunGoingUntilItIsReleased(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("this test reads the variables of other processes, as Linux shows them")
	}
	b := newBackend(t)
	claimAndDie(t, b)
	folder := b.Store.Path(run.Folder(key.Run).Root())
	orphan := startSleeper(t, "SORTIE_OUTPUT="+folder+"/output")
	other := startSleeper(t, "SORTIE_OUTPUT="+folder+"2/output")

	// A process shows its variables a moment after it has started.
	backoff.Until(t.Context(), time.Minute, func() bool { return statusOf(t, b).Phase == run.PhaseRunning })
	const warning = "its runner was killed, and process %d goes on without a log; `sortie cancel 1t6qtcwern5m` stops it"
	if status := statusOf(t, b); status.Phase != run.PhaseRunning || status.Warning != fmt.Sprintf(warning, orphan.PID) {
		t.Errorf("the status is %+v", status)
	}

	testenv.Must(t, b.Release(t.Context(), key))
	if signal := orphan.Wait().Signal(); signal != syscall.SIGTERM {
		t.Errorf("the orphan died of %v", signal)
	}
	if _, isAlive := process.Identify(other.PID); !isAlive {
		t.Error("another run's process was stopped")
	}
}

func TestDebugLogsStartsAndSignals(t *testing.T) {
	var log strings.Builder
	trace.Enable(&log)
	defer trace.Disable()

	// The run has no plan, so its runner exits at once.
	b := newBackend(t)
	b.Host.Env["TOKEN"] = "hunter2"
	testenv.Write(t, string(b.Store), map[string]string{run.Folder(key.Run).RunnerLog(): "hunter2\n"})
	_, err := b.Submit(t.Context(), backend.Request{Key: key})
	if err == nil || errors.Is(err, backend.ErrUnknownOutcome) || !strings.Contains(err.Error(), "exited with 125") {
		t.Errorf("the submit gives %v", err)
	}

	runner := startSleeper(t)
	claim(t, b, runner.PID)
	testenv.Must(t, b.Release(t.Context(), key))
	if signal := runner.Wait().Signal(); signal != syscall.SIGTERM {
		t.Errorf("the runner died of %v", signal)
	}

	for _, want := range []string{
		"msg=scheduler call=start run=1t6qtcwern5m pid=0 took=",
		`error="the runner did not start"`,
		fmt.Sprintf("msg=scheduler call=signal run=1t6qtcwern5m pid=%d signal=TERM took=", runner.PID),
	} {
		if !strings.Contains(log.String(), want) {
			t.Errorf("%q is not in\n%s", want, log.String())
		}
	}
	if strings.Contains(log.String(), "hunter2") {
		t.Errorf("a secret is in\n%s", log.String())
	}
}
