package hold

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
)

// A guest is a run whose leader the host has started.
type guest struct {
	id string
	// stop has its leader sent TERM. It may be repeated.
	stop context.CancelFunc
}

// startGuest runs a guest in the background. Once it has a result, it is sent to h.ends.
func (h *Host) startGuest(ctx context.Context, id string, env shell.Environ) *guest {
	stopped, stop := context.WithCancel(ctx)
	g := &guest{id: id, stop: stop}
	go func() {
		defer stop()
		early := time.AfterFunc(spareDelay, func() { h.replaceSpare(ctx, id) })
		leadErr := h.lead(stopped, id, env)
		early.Stop()
		h.replaceSpare(ctx, id)

		if err := h.conclude(ctx, id, leadErr); err != nil {
			warn("cannot end run %s: %v", id, err)
		}
		_ = h.store.Delete(ctx, h.folder.Guest(id)) // If it stays, h.seen keeps it from starting again.
		h.ends <- g
	}()
	return g
}

// leadAsProcess runs a guest's leader to its end. It is a process, since a leader answers for all that descends from it.
func (h *Host) leadAsProcess(stopped context.Context, id string, env shell.Environ) error {
	var asked run.Guest
	if err := store.GetJSON(context.WithoutCancel(stopped), h.store, h.folder.Guest(id), &asked); err != nil {
		return err
	}
	log, err := os.OpenFile(h.store.Path(run.Folder(id).RunnerLog()), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()

	// Of two flags with one name, the later counts.
	args := slices.Concat([]string{process.RunnerVerb, "guest"}, h.flags, []string{"--run", id})
	cmd := exec.Command(string(asked.Runner), args...)
	cmd.Env = env.List()
	cmd.Stdout = log
	cmd.Stderr = log
	child, err := process.Start(cmd)
	if err != nil {
		return err
	}
	child.TerminateWhen(stopped)
	if exit := child.Wait(); exit.Code != 0 {
		return fmt.Errorf("it %s", exit)
	}
	return nil
}

// conclude ends a guest whose leader has not. The hold's job goes on, so no scheduler will ever say that it is over.
func (h *Host) conclude(ctx context.Context, id string, leadErr error) error {
	record, err := run.Read(ctx, h.store, id)
	if problem.Has(err, problem.RunNotFound) { // It has been removed.
		return nil
	}
	if err != nil {
		return err
	}

	status := run.Status{Phase: run.PhaseEnded, Detail: "it left no result"}
	if leadErr != nil {
		status.Detail = leadErr.Error()
	}
	if ending := readEnding(ctx, h.store, h.folder); ending != "" {
		outcome := run.HoldEnded(ending)
		status.Reason = outcome.Reason
		status.Detail = outcome.Message
	}
	_, result := run.Fold(record, status, time.Now())
	if result == nil {
		return nil
	}
	return run.EnsureConcluded(ctx, h.store, record.Folder(), *result)
}

// readEnding returns the reason for which a hold is ending, or "" if it has given none.
func readEnding(ctx context.Context, s store.Store, hold run.Folder) run.Reason {
	reason, _ := store.Read(ctx, s, hold.HoldEnding())
	return run.Reason(reason)
}
