package slurm

import (
	"fmt"
	"strings"

	"github.com/sortie/sortie/internal/run"
)

// states maps Slurm's states to sortie's phases.
var states = map[string]run.Status{
	"PENDING":       {Phase: run.PhaseQueued},
	"CONFIGURING":   {Phase: run.PhaseQueued, Detail: "its nodes are booting"},
	"REQUEUED":      {Phase: run.PhaseQueued, Detail: "it is being requeued"},
	"REQUEUE_FED":   {Phase: run.PhaseQueued, Detail: "it is being requeued"},
	"REQUEUE_HOLD":  {Phase: run.PhaseQueued, Detail: "it was requeued and is held"},
	"RESV_DEL_HOLD": {Phase: run.PhaseQueued, Detail: "it is held, since its reservation was deleted"},
	"SPECIAL_EXIT":  {Phase: run.PhaseQueued, Detail: "it was requeued and is held"},
	"RUNNING":       {Phase: run.PhaseRunning},
	"COMPLETING":    {Phase: run.PhaseRunning},
	"RESIZING":      {Phase: run.PhaseRunning},
	"SIGNALING":     {Phase: run.PhaseRunning},
	"STAGE_OUT":     {Phase: run.PhaseRunning},
	"STOPPED":       {Phase: run.PhaseRunning},
	"SUSPENDED":     {Phase: run.PhaseRunning},
	"COMPLETED":     {Phase: run.PhaseEnded, Detail: "Slurm says COMPLETED"},
	"FAILED":        {Phase: run.PhaseEnded, Detail: "Slurm says FAILED"},
	"CANCELLED":     {Phase: run.PhaseEnded, Reason: run.ReasonCancelled},
	"TIMEOUT":       {Phase: run.PhaseEnded, Reason: run.ReasonTimeLimit},
	"DEADLINE":      {Phase: run.PhaseEnded, Reason: run.ReasonTimeLimit},
	"OUT_OF_MEMORY": {Phase: run.PhaseEnded, Reason: run.ReasonOutOfMemory},
	"PREEMPTED":     {Phase: run.PhaseEnded, Reason: run.ReasonPreempted},
	"NODE_FAIL":     {Phase: run.PhaseEnded, Reason: run.ReasonNodeLost},
	"BOOT_FAIL":     {Phase: run.PhaseEnded, Reason: run.ReasonNodeLost},
}

// endings words each of the reasons for which Slurm ends a job.
var endings = map[run.Reason]string{
	run.ReasonCancelled:   "cancelled through Slurm",
	run.ReasonTimeLimit:   "Slurm stopped it at its time limit",
	run.ReasonOutOfMemory: "Slurm killed it for using more memory than it asked for",
	run.ReasonPreempted:   "Slurm preempted it",
	run.ReasonNodeLost:    "Slurm lost one of its nodes",
}

// waits explains squeue's reasons by the start of their names. The first that fits is taken.
var waits = []struct{ prefix, meaning string }{
	{"Resources", "the nodes that it needs are busy"},
	{"Priority", "other jobs are ahead of it"},
	{"BeginTime", "its start time has not come"},
	{"Dependency", "it depends on another job"},
	{"JobHeld", "it is held until `scontrol release`"},
	{"ReqNodeNotAvail", "nodes that it needs are down, drained or reserved"},
	{"Nodes required", "nodes that it needs are down, drained or reserved"},
	{"Reservation", "its reservation has not begun"},
	{"PartitionDown", "its partition is down"},
	{"PartitionInactive", "its partition is down"},
	{"Partition", "it is over a limit of its partition, and may never start"},
	{"QOS", "you are at a limit of its QOS"},
	{"Assoc", "you are at a limit of its account"},
}

// status translates a job's state. One that is not in the table counts as queued, which never ends a run.
func (j job) status() run.Status {
	status, isKnown := states[j.state]
	if !isKnown {
		status = run.Status{Phase: run.PhaseQueued, Detail: "Slurm says " + j.state}
	}
	if status.Reason == run.ReasonPreempted && j.mayRequeue {
		return run.Status{
			Phase:    run.PhaseQueued,
			Native:   j.id,
			Requeues: j.requeues + 1,
			Detail:   "it was preempted, and Slurm may requeue it",
		}
	}

	status.Native = j.id
	status.Requeues = j.requeues
	hasReason := j.reason != "" && j.reason != "None"
	switch {
	case status.Reason != "":
		status.Detail = endings[status.Reason]
	case j.state == "PENDING" && hasReason:
		status.Detail = explainWait(j.reason)
	case j.state == "FAILED" && j.reason == "JobLaunchFailure":
		status.Detail += " (JobLaunchFailure); compute nodes must be able to write to the target's root"
	}
	return status
}

// explainWait puts squeue's reason for a pending job into words.
func explainWait(reason string) string {
	for _, wait := range waits {
		if strings.HasPrefix(reason, wait.prefix) {
			return fmt.Sprintf("%s (%s)", wait.meaning, reason)
		}
	}
	return reason
}
