package slurm

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
)

// A job is a row of squeue or sacct.
type job struct {
	id, name      string
	state, reason string
	requeues      int
	mayRequeue    bool
}

// belongsTo reports whether j is a job of the run. It goes by name, which finds a job whose submit timed out,
// and by id, so that a job may be renamed. Ids start again when a cluster is rebuilt, so another run's name wins.
func (j job) belongsTo(k run.Key) bool {
	if named := runOfJobName(j.name); named != "" {
		return named == k.Run
	}
	id, _ := splitNative(k.Native)
	return j.name == k.Run || j.id == id
}

// unsafeInName matches what is kept out of a job's name, which sites put into their scripts and reports.
var unsafeInName = text.Pattern(`[^\pL\pN._+-]+`)

// jobName returns the user's name for a run, which squeue shows, and then its id, by which the job is found.
func jobName(p *plan.Plan) string {
	name := unsafeInName().ReplaceAllString(p.Name, "_")
	return strings.TrimPrefix(fmt.Sprintf("%.60s.%s", name, p.ID), ".")
}

// runOfJobName returns the id of the run that a job's name ends in, or "". A name may also be the id alone.
func runOfJobName(name string) string {
	if last := name[strings.LastIndexByte(name, '.')+1:]; plan.IsID(last) {
		return last
	}
	return ""
}

// A queue is where squeue lists a job: with a backend's commands, on one of their clusters.
type queue struct {
	*Backend
	cluster string
}

func (b *Backend) queueOf(ctx context.Context, k run.Key) (queue, error) {
	owner, err := b.ofRun(ctx, k.Run)
	_, cluster := splitNative(k.Native)
	return queue{Backend: owner, cluster: cluster}, err
}

// Status implements backend.Backend.
func (b *Backend) Status(ctx context.Context, keys []run.Key) (map[run.Key]run.Status, error) {
	byQueue := map[queue][]run.Key{}
	for _, k := range keys {
		q, err := b.queueOf(ctx, k)
		if err != nil {
			return nil, err
		}
		byQueue[q] = append(byQueue[q], k)
	}

	statuses := map[run.Key]run.Status{}
	for q, keys := range byQueue {
		jobs, err := q.list(ctx)
		if err != nil {
			return nil, err
		}

		var forgotten []run.Key
		for _, k := range keys {
			if status, found := statusIn(jobs, k); found {
				statuses[k] = status
			} else {
				forgotten = append(forgotten, k)
			}
		}

		history := q.listHistory(ctx, forgotten)
		for _, k := range forgotten {
			statuses[k] = statusOfForgotten(history, k)
		}
	}

	for k, status := range statuses {
		if status.Phase >= run.PhaseEnded && status.Reason == "" {
			statuses[k] = withLog(status, logTail(b.store, k))
		}
	}
	return statuses, nil
}

// list lists all of this user's jobs. That costs the controller less
// than a list of ids, and does not fail for an id that it has forgotten.
func (q queue) list(ctx context.Context) ([]job, error) {
	args := onCluster(q.cluster,
		"--noheader",
		"--all",
		"--states=all",
		"--user="+strconv.Itoa(os.Getuid()),
		"--Format=JobID:|,State:|,RestartCnt:|,Requeue:|,Reason:|,Name:",
	)
	output, err := q.tools.output(ctx, "squeue", args...)
	if err != nil {
		return nil, unreachable(err)
	}
	return parseQueue(output), nil
}

func parseQueue(output string) []job {
	var jobs []job
	for _, row := range rows(output, 6) {
		jobs = append(jobs, job{
			id:         row[0],
			state:      row[1],
			requeues:   atoi(row[2]),
			mayRequeue: row[3] == "1",
			reason:     row[4],
			name:       row[5],
		})
	}
	return jobs
}

// listHistory asks accounting about jobs that squeue has forgotten.
func (q queue) listHistory(ctx context.Context, keys []run.Key) []job {
	var ids []string
	for _, k := range keys {
		if id, _ := splitNative(k.Native); id != "" {
			ids = append(ids, id)
		}
	}
	if len(ids) == 0 {
		return nil
	}

	args := onCluster(q.cluster,
		"--noheader",
		"--parsable2",
		"--allocations",
		"--jobs="+strings.Join(ids, ","),
		"--format=JobIDRaw,State,JobName",
	)
	// Many sites have no accounting. A failure loses only how a job ended, since squeue has said that it is gone.
	output, _ := q.tools.output(ctx, "sacct", args...)

	var jobs []job
	for _, row := range rows(output, 3) {
		state, _, _ := strings.Cut(row[1], " ") // It may read "CANCELLED by 1234".
		jobs = append(jobs, job{id: row[0], state: state, name: row[2]})
	}
	return jobs
}

// statusOfForgotten returns the status of a job that squeue does not list. Accounting counts only if it shows an end.
func statusOfForgotten(history []job, k run.Key) run.Status {
	if status, _ := statusIn(history, k); status.Phase == run.PhaseEnded {
		return status
	}
	return run.Status{Phase: run.PhaseAbsent, Detail: "Slurm no longer knows the job, and it left no result"}
}

// statusIn returns the status of a run's job. A repeated submit may have left several, of which the duplicate
// ends at once. So it prefers a job that has not ended, and then the one with the key's id.
func statusIn(jobs []job, k run.Key) (best run.Status, found bool) {
	id, _ := splitNative(k.Native)
	for _, j := range jobs {
		if !j.belongsTo(k) {
			continue
		}

		status := j.status()
		isLive := status.Phase != run.PhaseEnded
		hasID := j.id == id
		if isLive && hasID {
			return status, true
		}
		isBetter := best.Phase == run.PhaseEnded && (isLive || hasID)
		if !found || isBetter {
			best = status
			found = true
		}
	}
	return best, found
}
