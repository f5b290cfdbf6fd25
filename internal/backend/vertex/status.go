package vertex

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/cloud/google/api"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/run"
)

// Status implements backend.Backend.
func (b *Backend) Status(ctx context.Context, keys []run.Key) (map[run.Key]run.Status, error) {
	found, err := b.find(ctx, keys)
	if err != nil {
		return nil, err
	}
	statuses := map[run.Key]run.Status{}
	for _, k := range keys {
		statuses[k] = statusOfRun(k, found[k.Run], time.Now())
	}
	return statuses, nil
}

// statusOfRun picks among a run's jobs. While any of them lives, it may yet be the one that runs it.
// Among equals it takes the one that the key names, or else the oldest.
func statusOfRun(k run.Key, jobs []api.CustomJob, now time.Time) run.Status {
	var live, ended []run.Status
	for _, job := range jobs {
		status := statusOf(job, now)
		if status.Phase == run.PhaseEnded {
			ended = append(ended, status)
		} else {
			live = append(live, status)
		}
	}

	candidates := live
	if len(candidates) == 0 {
		candidates = ended
	}
	if len(candidates) == 0 {
		return run.Status{Phase: run.PhaseAbsent, Detail: "its Vertex AI job has been deleted"}
	}
	named := slices.IndexFunc(candidates, func(s run.Status) bool { return s.Native == k.Native })
	return candidates[max(named, 0)]
}

func stateOf(job api.CustomJob) string { return strings.TrimPrefix(job.State, "JOB_STATE_") }

// finalStates are those of a job that has ended. One that sortie does not know counts as running.
var finalStates = []string{"SUCCEEDED", "FAILED", "CANCELLED", "EXPIRED", "PARTIALLY_SUCCEEDED"}

func isLive(job api.CustomJob) bool { return !slices.Contains(finalStates, stateOf(job)) }

// errorLag is how long after its end a failed job may still get its error.
const errorLag = 90 * time.Second

// awaitsError reports whether a job has failed, and Vertex may yet say why.
func awaitsError(job api.CustomJob, now time.Time) bool {
	ended, _ := time.Parse(time.RFC3339, job.EndTime)
	return stateOf(job) == "FAILED" && job.Error == nil && now.Sub(ended).Abs() < errorLag
}

func statusOf(job api.CustomJob, now time.Time) run.Status {
	s := run.Status{Native: idOf(job)}
	switch {
	case stateOf(job) == "QUEUED":
		s.Phase = run.PhaseQueued
		s.Detail = "Vertex AI is waiting for quota or capacity"
	case stateOf(job) == "PENDING":
		s.Phase = run.PhaseQueued
		s.Detail = "Vertex AI is getting the machines ready"
	case isLive(job) || awaitsError(job, now):
		s.Phase = run.PhaseRunning
	default:
		s.Phase = run.PhaseEnded
		s.Reason, s.Detail = whyEnded(job)
	}
	return s
}

var (
	timedOut    = text.Pattern(`(?i)timeout|timed out|deadline|time limit`)
	outOfMemory = text.Pattern(`(?i)out[ -]of[ -]memory`)
	preempted   = text.Pattern(`(?i)preempt|stockout`)
)

// whyEnded returns the reason that a job's end shows, if any, and the words for it.
func whyEnded(job api.CustomJob) (run.Reason, string) {
	state := stateOf(job)
	said := "Vertex AI says " + state
	if job.Error != nil {
		said = "Vertex AI says: " + job.Error.Message
	}
	// A failure that speaks of a timeout is most likely the program's own.
	saysTimedOut := state != "FAILED" && timedOut().MatchString(said)

	switch {
	case job.StartTime == "" && state != "CANCELLED":
		return "", said
	case state == "EXPIRED" || saysTimedOut || hasUsedItsTime(job):
		return run.ReasonTimeLimit, "reached its time limit"
	case state == "CANCELLED":
		return run.ReasonCancelled, "cancelled in Vertex AI"
	case outOfMemory().MatchString(said):
		return run.ReasonOutOfMemory, said
	case preempted().MatchString(said):
		return run.ReasonPreempted, said
	}
	return "", said
}

func hasUsedItsTime(job api.CustomJob) bool {
	started, _ := time.Parse(time.RFC3339, job.StartTime)
	ended, _ := time.Parse(time.RFC3339, job.EndTime)
	timeout, _ := time.ParseDuration(job.JobSpec.Scheduling.Timeout)
	return !started.IsZero() && timeout > 0 && ended.Sub(started) >= timeout
}
