package node

import (
	"context"
	_ "embed"
	"os"
	"path/filepath"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/runner/link"
)

// A job may call `scontrol requeue` on itself. Slurm would take its machines away just as in a preemption,
// and a container or another kind of target has no such command. So sortie takes the call.

//go:embed scontrol.sh
var scontrolScript []byte

// requeueMark is the file that the script creates beside itself.
const requeueMark = "requeued"

// scontrolFolder holds the script.
func (f *folders) scontrolFolder() string { return filepath.Join(f.private, "bin") }

// mayRequeueItself reports whether the job may go on in another attempt, and may ask for one as it would ask Slurm.
func (n *node) mayRequeueItself() bool {
	if n.Plan.Resume == nil {
		return false
	}
	if n.self.Role.Framework == plan.Lightning {
		return true
	}
	_, err := process.LookPath("scontrol", n.env["PATH"], n.folders.work)
	return err == nil && n.Plan.Target.Traits.Requeues
}

// takeRequeues puts the script on the job's PATH, and follows its mark until ctx ends.
func (n *node) takeRequeues(ctx context.Context) error {
	if !n.mayRequeueItself() {
		return nil
	}
	folder := n.folders.scontrolFolder()
	if err := os.Mkdir(folder, 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(folder, "scontrol"), scontrolScript, 0o700); err != nil {
		return err
	}
	n.env["PATH"] = folder + ":" + n.env["PATH"]

	n.tasks.Go(func() {
		for backoff.Sleep(ctx, 250*time.Millisecond) == nil {
			n.reportRequeue()
		}
	})
	return nil
}

// reportRequeue tells the leader, once for each call, that the job has requeued itself.
func (n *node) reportRequeue() {
	// The lock keeps a process's exit from being reported between the two steps.
	n.mu.Lock()
	defer n.mu.Unlock()
	if os.Remove(filepath.Join(n.folders.scontrolFolder(), requeueMark)) == nil {
		n.conn.Send(link.Message{Kind: link.Requeued})
	}
}
