package backendtest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/test/testenv"
)

// Start plays the runner of a run's first job: it claims the run, and begins the next attempt.
func (f *Fake) Start(t testing.TB, id string) {
	t.Helper()
	jobs := f.Jobs(id)
	if len(jobs) == 0 {
		t.Fatalf("run %s has no job to start", id)
	}
	f.SetStatus(id, run.Status{Phase: run.PhaseRunning})
	owner := run.Owner{Native: jobs[0].Status.Native, Time: time.Now()}
	if err := store.CreateJSON(t.Context(), f.Store, run.Folder(id).Owner(), owner); !errors.Is(err, fs.ErrExist) {
		testenv.Must(t, err)
	}

	f.mu.Lock()
	if f.attempts == nil {
		f.attempts = map[string]int{}
	}
	f.attempts[id]++
	f.mu.Unlock()
	testenv.Must(t, store.CreateJSON(t.Context(), f.Store, run.Folder(id).Attempt(f.attempt(id)), owner))
	f.Emit(t, id, run.Event{Kind: run.Started})
}

// Emit adds an event to the current attempt, with the present time.
func (f *Fake) Emit(t testing.TB, id string, event run.Event) {
	t.Helper()
	event.Time = time.Now()
	line, err := json.Marshal(event)
	testenv.Must(t, err)
	f.appendTo(t, run.Folder(id).Events(f.attempt(id)), append(line, '\n'))
}

// Print adds to the log of the run's first process.
func (f *Fake) Print(t testing.TB, id, output string) {
	t.Helper()
	p, err := run.ReadPlan(t.Context(), f.Store, id)
	testenv.Must(t, err)
	f.PrintAs(t, id, p.Processes()[0], output)
}

// PrintAs adds to a process's log. Before Start, that is attempt 0's.
func (f *Fake) PrintAs(t testing.TB, id string, process plan.Process, output string) {
	t.Helper()
	f.appendTo(t, run.Folder(id).Log(f.attempt(id), process), []byte(output))
}

// Finish ends the attempt, the run and its job, as if the job's command had exited with this code.
func (f *Fake) Finish(t testing.TB, id string, exitCode int) {
	t.Helper()
	outcome := run.Outcome{Reason: run.ReasonExited, ExitCode: exitCode}
	f.Emit(t, id, run.Event{Kind: run.Ended, Outcome: &outcome, Final: true})
	testenv.Must(t, run.Conclude(t.Context(), f.Store, run.Folder(id), run.Result{Outcome: outcome, Time: time.Now()}))
	f.SetStatus(id, run.Status{Phase: run.PhaseEnded})
}

func (f *Fake) attempt(id string) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.attempts[id]
}

// appendTo adds to a journal at once. A journal.Writer would leave a goroutine asleep, which testing/synctest forbids.
func (f *Fake) appendTo(t testing.TB, key string, data []byte) {
	t.Helper()
	f.mu.Lock()
	if f.lengths == nil {
		f.lengths = map[string]int64{}
	}
	start := f.lengths[key]
	end := start + int64(len(data))
	f.lengths[key] = end
	f.mu.Unlock()

	if appender, ok := f.Store.(store.Appender); ok {
		testenv.Must(t, appender.Append(t.Context(), key, start, data))
		return
	}
	// In a bucket, each piece is named by the offset at which it ends.
	testenv.Must(t, f.Store.Put(t.Context(), fmt.Sprintf("%s/%016d", key, end), store.Bytes(data)))
}
