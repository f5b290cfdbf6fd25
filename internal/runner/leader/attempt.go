package leader

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/sortie/sortie/internal/env/gpu"
	"github.com/sortie/sortie/internal/env/provision"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/journal"
)

// events writes an attempt's journal.
type events struct{ *journal.Writer }

func (j events) add(e run.Event) {
	e.Time = time.Now()
	line, _ := json.Marshal(e)         // an event is plain data
	_, _ = j.Write(append(line, '\n')) // a store that fails is reported by Close
}

func (j events) note(format string, args ...any) {
	j.add(run.Event{Kind: run.Noted, Text: fmt.Sprintf(format, args...)})
}

// attempt runs the attempt that follows those in past, and returns its Ended event.
func (l *leader) attempt(past []*run.Outcome) (run.Event, error) {
	number := len(past) + 1
	writer, err := journal.NewWriter(l.Store, l.folder.Events(number), os.TempDir())
	if err != nil {
		return run.Event{Final: true, Outcome: new(run.Imposed(run.ReasonSetupFailed, "%v", err))}, err
	}
	m := &meeting{leader: l, number: number, events: events{writer}, processes: len(l.Plan.Processes())}
	if err := m.holdGPUsAndMeet(); err != nil {
		m.settle(run.Imposed(run.ReasonSetupFailed, "%v", err))
	}
	m.closeSaves()
	outcome := m.judge()
	again, gaveUp := goesOn(l.Plan, past, outcome)
	end := run.Event{Kind: run.Ended, Outcome: &outcome}
	switch {
	case len(m.unsaved) > 0: // going on would build on files that were lost
		outcome.Message = strings.TrimPrefix(outcome.Message+"; not all of its files and logs were saved: ", "; ") + text.Some(m.unsaved, 3)
		if end.Final = true; outcome.ExitCode == 0 {
			outcome.ExitCode = run.ExitSortie
		}
	case m.platformDecides:
	case m.hopeless:
		end.Final = true
	case gaveUp != "":
		outcome.Message += "; " + gaveUp
		fallthrough
	default:
		end.Final = !again
	}
	if again && !isOwnFailure(&outcome) && !end.Final && m.started && m.changedNoFile() {
		m.events.note("attempt %d changed no file that sortie sees, so the next may start from scratch; "+
			"write checkpoints beside the code or in $SORTIE_OUTPUT", number)
	}
	if m.dismissed { // the run's end is left to whoever looks next, which may be days away
		_ = run.DropSecrets(l.ctx, l.Store, l.folder) // and who tries again
	}
	m.events.add(end)
	err = writer.Close()
	if m.dismissed {
		l.tidy()
	}
	return end, err
}

// holdGPUsAndMeet waits for GPUs where no scheduler hands them out, and holds the meeting.
func (m *meeting) holdGPUsAndMeet() error {
	env, lease := m.Env, &gpu.Lease{}
	shared, ok := m.Store.(dir.Store)
	if !ok { // each node has a machine, and gets its own supplies
		m.events.add(run.Event{Kind: run.Waiting, Text: "waiting for its machines to be ready"})
		return m.hold(env, nil)
	}
	if wanted, kind := m.Plan.GPUDemand(); wanted > 0 && !m.Plan.Target.Traits.MayEvict {
		pool := gpu.OfType(gpu.List(m.evicted, env), kind)
		wanted = min(wanted, len(pool))
		var err error
		lease, err = gpu.Acquire(m.evicted, gpu.LockDir, pool, wanted, func() {
			m.events.add(run.Event{Kind: run.Waiting, Text: fmt.Sprintf("it needs %s, which other sortie runs hold", text.Count(wanted, "GPU"))})
		})
		if errors.Is(err, context.Canceled) {
			m.evict()
			return nil
		}
		if err != nil {
			return err
		}
		defer lease.Release()
	}
	if len(lease.GPUs) > 0 {
		var indices []string
		for _, g := range lease.GPUs {
			indices = append(indices, g.Index)
		}
		// CUDA numbers devices by speed unless told to agree with nvidia-smi.
		env = env.With(shell.Environ{gpu.Visible: strings.Join(indices, ","), "CUDA_DEVICE_ORDER": "PCI_BUS_ID"})
	}
	_, requeues := m.Allocation.Job()
	m.events.add(run.Event{Kind: run.Started, Requeues: requeues})
	// They may be the job's to build, or a purge may have come while it was queued.
	if !provision.InPlace(m.ctx, m.Store, m.Plan) {
		m.events.add(run.Event{Kind: run.Stepped, Text: run.StepPrepare})
		if err := provision.Ensure(m.evicted, shared, env, m.Plan, m.number); m.evicted.Err() != nil {
			m.evict()
		} else if err != nil {
			m.settle(provision.Outcome(err))
		}
		if process.StopAll(0); m.outcome != nil {
			return nil
		}
	}
	err := m.unpack()
	if m.evicted.Err() != nil {
		m.evict()
		return nil
	}
	if err != nil {
		return fmt.Errorf("unpacking: %w", err)
	}
	return m.hold(env, lease.Files)
}

// A platform signals a job's processes one after another, so the leader's own
// TERM may come a little after the exits that it explains.
const (
	lagAfterFailure = 2 * time.Second
	lagAfterSuccess = 100 * time.Millisecond
)

// judge returns the attempt's outcome, now that all that bears on it is known.
func (m *meeting) judge() run.Outcome {
	outcome := *m.outcome
	signal := process.Exit{Code: outcome.ExitCode}.Signal()
	killed := outcome.Reason == run.ReasonNodeLost || outcome.Reason == run.ReasonPreempted || signal == syscall.SIGTERM || signal == syscall.SIGKILL
	if killed && m.Plan.Target.Traits.MayEvict && m.evictedAt.IsZero() {
		if backoff.Sleep(m.evicted, time.Until(m.settledAt.Add(lagAfterFailure))) != nil {
			m.evictedAt = m.settledAt
		}
	}
	if m.evictedAt.IsZero() && m.evicted.Err() != nil {
		m.evictedAt = time.Now()
	}
	lag := lagAfterFailure
	if outcome.ExitCode == 0 {
		lag = lagAfterSuccess
	}
	evicted := !m.evictedAt.IsZero() && m.evictedAt.Sub(m.settledAt) < lag

	if evicted && m.cancelled() {
		return m.cancellation()
	}
	var verdict run.Reason
	if evicted || killed {
		verdict = m.Allocation.Verdict(m.ctx)
	}
	switch {
	case verdict == run.ReasonPreempted && !evicted:
		return run.Imposed(verdict, "stopped by the scheduler (%s)", verdict)
	case verdict == run.ReasonOutOfMemory:
		oom := run.Imposed(verdict, "killed for using more memory than it asked for")
		oom.Cause = outcome.Cause
		return oom
	case evicted && m.Plan.Target.Traits.MayEvict:
		m.platformDecides, m.dismissed = true, verdict == run.ReasonCancelled || verdict == run.ReasonTimeLimit
		if verdict != "" {
			return run.Imposed(verdict, "stopped by the scheduler (%s)", verdict)
		}
		fallthrough
	case evicted:
		return run.Imposed(run.ReasonCancelled, "its runner was sent TERM")
	}
	if outcome.Reason == run.ReasonExited && outcome.ExitCode != 0 && m.stopped > 0 {
		outcome.Message += fmt.Sprintf("; %s stopped as a consequence", text.Count(m.stopped, "other process"))
	}
	return outcome
}
