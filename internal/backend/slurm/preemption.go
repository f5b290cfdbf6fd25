package slurm

import (
	"context"
	"os"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/backoff"
)

var _ backend.Forewarner = (*allocation)(nil)

// AwaitPreemption implements backend.Forewarner.
//
// Slurm begins a grace time by signalling a job's steps, and not its batch script.
// So the leader keeps an idle step, which costs the controller less than asking again and again.
func (a *allocation) AwaitPreemption(ctx context.Context) bool {
	if !a.mayBePreempted(ctx) {
		return false
	}
	pause := backoff.Backoff{Min: time.Second, Max: time.Minute}
	for {
		// A step that fails or cannot start is no news, so Slurm is asked however it has ended.
		_ = a.runIdleStep(ctx)
		if ctx.Err() == nil && a.isPreempted(ctx) {
			return true
		}
		if pause.Wait(ctx) != nil {
			return false
		}
	}
}

// mayBePreempted reports whether the cluster preempts at all, or does not say.
func (a *allocation) mayBePreempted(ctx context.Context) bool {
	config, _ := a.tools.output(ctx, "scontrol", "show", "config")
	plugin := parseSettings(config)["PreemptType"]
	return plugin != "preempt/none" && plugin != "(null)"
}

// isPreempted reports whether Slurm has begun to preempt the job. If squeue fails, it has not.
func (a *allocation) isPreempted(ctx context.Context) bool {
	preemptTime, _ := a.tools.output(ctx, "squeue", "--noheader", "--jobs="+a.id, "--Format=PreemptTime")
	return strings.ContainsAny(preemptTime, "123456789")
}

// idleStepPatience is how long the idle step has to end by itself.
const idleStepPatience = 5 * time.Second

// runIdleStep runs a step that holds nothing, until it is signalled or ctx ends.
func (a *allocation) runIdleStep(ctx context.Context) error {
	cmd, err := a.tools.command("srun",
		"--job-name=sortie-watch", "--nodes=1", "--ntasks=1", "--mem=0", "--gres=none", "--mpi=none", "/bin/cat")
	if err != nil {
		return err
	}
	cmd.Env = append(cmd.Env, overlap)

	// The step ends when its input does, so that Slurm records it as completed.
	input, inputWriter, err := os.Pipe()
	if err != nil {
		return err
	}
	defer input.Close()
	defer inputWriter.Close()
	cmd.Stdin = input

	killed, kill := context.WithCancel(context.WithoutCancel(ctx))
	defer kill()
	stop := context.AfterFunc(ctx, func() {
		_ = inputWriter.Close() // Nothing has been written.
		time.AfterFunc(idleStepPatience, kill)
	})
	defer stop()

	beginTrace(cmd).End(nil, "exit", "pending")
	_, _, err = a.tools.execute(killed, cmd)
	return err
}
