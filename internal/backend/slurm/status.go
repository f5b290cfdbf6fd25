package slurm

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/dir"
)

// A job is a row of squeue or sacct.
type job struct {
	id, state, reason, name string
	requeues                int
	mayRequeue              bool
}

// belongsTo goes by id, so a job may be renamed or moved; and by name, which
// finds one whose submit timed out. Ids start again when a cluster is rebuilt.
func (j job) belongsTo(k run.Key) bool {
	id, _ := splitNative(k.Native)
	return j.name == k.Run || j.id == id && !plan.IsID(j.name)
}

// queue lists this user's jobs on k's cluster, which costs the controller less
// than a list of ids and does not fail for one that it has forgotten.
func (b *Backend) queue(ctx context.Context, k run.Key) ([]job, error) {
	_, cluster := splitNative(k.Native)
	out, err := b.tools.output(ctx, "squeue", append(clusterFlag(cluster), "--noheader", "--all", "--states=all",
		"--user="+strconv.Itoa(os.Getuid()), "--Format=JobID:|,State:|,RestartCnt:|,Requeue:|,Reason:|,Name:")...)
	if err != nil {
		return nil, unreachable(err)
	}
	var jobs []job
	for _, row := range rows(out, 6) {
		jobs = append(jobs, job{id: row[0], state: row[1], requeues: atoi(row[2]), mayRequeue: row[3] == "1", reason: row[4], name: row[5]})
	}
	return jobs, nil
}

// history asks accounting about jobs that squeue has forgotten. Many sites have none.
func (b *Backend) history(ctx context.Context, keys []run.Key) (jobs []job) {
	var ids []string
	var cluster string
	for _, k := range keys {
		var id string
		if id, cluster = splitNative(k.Native); id != "" {
			ids = append(ids, id)
		}
	}
	if ids == nil {
		return nil
	}
	out, _ := b.tools.output(ctx, "sacct", append(clusterFlag(cluster), "--noheader", "--parsable2", "--allocations",
		"--jobs="+strings.Join(ids, ","), "--format=JobIDRaw,State,JobName")...)
	for _, row := range rows(out, 3) {
		state, _, _ := strings.Cut(row[1], " ") // "CANCELLED by 1234"
		jobs = append(jobs, job{id: row[0], state: state, name: row[2]})
	}
	return jobs
}

// Status implements backend.Backend.
func (b *Backend) Status(ctx context.Context, keys []run.Key) (map[run.Key]run.Status, error) {
	byCluster := map[string][]run.Key{}
	for _, k := range keys {
		_, cluster := splitNative(k.Native)
		byCluster[cluster] = append(byCluster[cluster], k)
	}
	statuses := map[run.Key]run.Status{}
	for _, keys := range byCluster {
		jobs, err := b.queue(ctx, keys[0])
		if err != nil {
			return nil, err
		}
		forgotten := slices.DeleteFunc(slices.Clone(keys), func(k run.Key) bool { _, ok := statusIn(jobs, k); return ok })
		past := b.history(ctx, forgotten)
		for _, k := range keys {
			status, ok := statusIn(jobs, k)
			if !ok {
				if status, _ = statusIn(past, k); status.Phase != run.PhaseEnded {
					status = run.Status{Phase: run.PhaseAbsent, Detail: "Slurm no longer knows the job, and it left no result"}
				}
			}
			if status.Phase >= run.PhaseEnded && status.Reason == "" {
				status = withLog(status, logTail(b.store, k))
			}
			statuses[k] = status
		}
	}
	return statuses, nil
}

// statusIn prefers a live job, since a duplicate of a repeated submit ends at once.
func statusIn(jobs []job, k run.Key) (status run.Status, found bool) {
	id, _ := splitNative(k.Native)
	for _, j := range jobs {
		if !j.belongsTo(k) {
			continue
		}
		s := j.status()
		if j.id == id && s.Phase != run.PhaseEnded {
			return s, true
		}
		if !found || status.Phase == run.PhaseEnded && (s.Phase != run.PhaseEnded || j.id == id) {
			status, found = s, true
		}
	}
	return status, found
}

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

var endings = map[run.Reason]string{
	run.ReasonCancelled:   "cancelled through Slurm",
	run.ReasonTimeLimit:   "Slurm stopped it at its time limit",
	run.ReasonOutOfMemory: "Slurm killed it for using more memory than it asked for",
	run.ReasonPreempted:   "Slurm preempted it",
	run.ReasonNodeLost:    "Slurm lost one of its nodes",
}

// waits explains squeue's reasons, by the start of their names; the first that fits is taken.
var waits = [][2]string{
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

func (j job) status() run.Status {
	s, known := states[j.state]
	if !known {
		s = run.Status{Phase: run.PhaseQueued, Detail: "Slurm says " + j.state}
	}
	s.Native, s.Requeues, s.Detail = j.id, j.requeues, cmp.Or(s.Detail, endings[s.Reason])
	switch {
	case s.Reason == run.ReasonPreempted && j.mayRequeue:
		s = run.Status{Phase: run.PhaseQueued, Native: j.id, Requeues: j.requeues + 1, Detail: "it was preempted, and Slurm may requeue it"}
	case j.reason == "None" || j.reason == "":
	case j.state == "PENDING":
		s.Detail = j.reason
		if i := slices.IndexFunc(waits, func(w [2]string) bool { return strings.HasPrefix(j.reason, w[0]) }); i >= 0 {
			s.Detail = fmt.Sprintf("%s (%s)", waits[i][1], j.reason)
		}
	case j.state == "FAILED" && j.reason == "JobLaunchFailure":
		s.Detail += " (JobLaunchFailure); compute nodes must be able to write to the target's root"
	}
	return s
}

// withLog adds what Slurm wrote into the job's log, which outlasts its memory of the job.
func withLog(status run.Status, log string) run.Status {
	if reason := reasonInLog(log); reason != "" {
		return run.Status{Phase: run.PhaseEnded, Native: status.Native, Reason: reason, Detail: endings[reason]}
	}
	if last := text.LastLines(log, 1); last != nil && last[0] != startMark {
		status.Detail += "; its log ends: " + last[0]
	}
	return status
}

// startMark is logged each time the job starts, to set it apart from the time before.
const startMark = "sortie: the job has started"

var logEndings = []struct {
	form   func() *regexp.Regexp
	reason run.Reason
}{
	{text.Pattern(`\*\*\* .* DUE TO TIME LIMIT`), run.ReasonTimeLimit},
	{text.Pattern(`\*\*\* .* DUE TO NODE FAILURE`), run.ReasonNodeLost},
	{text.Pattern(`\*\*\* .* DUE TO (PREEMPTION|JOB REQUEUE)`), run.ReasonPreempted},
	// After those, since it is also logged at the end of a job that got past an earlier kill.
	{text.Pattern(`(?i)exceeded (job |step )?memory limit|oom[-_]kill event|task \d+: Out Of Memory`), run.ReasonOutOfMemory},
	{text.Pattern(`\*\*\* JOB .* CANCELLED AT`), run.ReasonCancelled},
}

func reasonInLog(log string) run.Reason {
	log = log[strings.LastIndex(log, startMark)+1:]
	for _, ending := range logEndings {
		if ending.form().MatchString(log) {
			return ending.reason
		}
	}
	return ""
}

func logTail(s dir.Store, k run.Key) string {
	log := run.Folder(k.Run).RunnerLog()
	return cmp.Or(s.Tail(log, 64<<10), s.Tail(log+".0", 64<<10)) // an array's first task stands for the rest
}
