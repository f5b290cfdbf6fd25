package vertex

import (
	"testing"
	"time"

	"github.com/sortie/sortie/internal/cloud/google/api"
	"github.com/sortie/sortie/internal/run"
)

var began = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// newJob returns one with a limit of an hour. If it has run for no time, it has never started.
func newJob(id, state, message string, ranFor time.Duration) api.CustomJob {
	job := api.CustomJob{Name: "jobs/" + id, State: "JOB_STATE_" + state, EndTime: began.Add(ranFor).Format(time.RFC3339)}
	job.JobSpec.Scheduling.Timeout = "3600s"
	if ranFor > 0 {
		job.StartTime = began.Format(time.RFC3339)
	}
	if message != "" {
		job.Error = &api.Status{Message: message}
	}
	return job
}

func TestStatusOfAJob(t *testing.T) {
	now := began.Add(10 * time.Minute)
	for _, c := range []struct {
		state, message string
		ranFor         time.Duration
		phase          run.Phase
		reason         run.Reason
		detail         string
	}{
		{"QUEUED", "", 0, run.PhaseQueued, "", "Vertex AI is waiting for quota or capacity"},
		{"PENDING", "", 0, run.PhaseQueued, "", "Vertex AI is getting the machines ready"},
		{"CANCELLING", "", time.Minute, run.PhaseRunning, "", ""},
		{"NEW_TO_SORTIE", "", time.Minute, run.PhaseRunning, "", ""},
		{"SUCCEEDED", "", time.Minute, run.PhaseEnded, "", "Vertex AI says SUCCEEDED"},
		{"FAILED", "", 9 * time.Minute, run.PhaseRunning, "", ""},
		{"FAILED", "", time.Minute, run.PhaseEnded, "", "Vertex AI says FAILED"},
		{"FAILED", "stockout", 0, run.PhaseEnded, "", "Vertex AI says: stockout"},
		{"FAILED", "stockout", time.Minute, run.PhaseEnded, run.ReasonPreempted, "Vertex AI says: stockout"},
		{"FAILED", "out-of-memory", time.Minute, run.PhaseEnded, run.ReasonOutOfMemory, "Vertex AI says: out-of-memory"},
		{"FAILED", "NCCL timeout", time.Minute, run.PhaseEnded, "", "Vertex AI says: NCCL timeout"},
		{"CANCELLED", "", 0, run.PhaseEnded, run.ReasonCancelled, "cancelled in Vertex AI"},
		{"CANCELLED", "Timeout", time.Minute, run.PhaseEnded, run.ReasonTimeLimit, "reached its time limit"},
		{"CANCELLED", "CANCELED", time.Hour, run.PhaseEnded, run.ReasonTimeLimit, "reached its time limit"},
		{"EXPIRED", "", time.Minute, run.PhaseEnded, run.ReasonTimeLimit, "reached its time limit"},
	} {
		want := run.Status{Native: "7", Phase: c.phase, Reason: c.reason, Detail: c.detail}
		if got := statusOf(newJob("7", c.state, c.message, c.ranFor), now); got != want {
			t.Errorf("%s %q after %s gives %+v, want %+v", c.state, c.message, c.ranFor, got, want)
		}
	}
}

func TestLiveJobStandsForItsRunAndThenTheNamedOne(t *testing.T) {
	for _, c := range []struct{ first, second, named, want string }{
		{"RUNNING", "RUNNING", "", "1"},
		{"RUNNING", "QUEUED", "2", "2"},
		{"SUCCEEDED", "RUNNING", "1", "2"},
		{"RUNNING", "SUCCEEDED", "2", "1"},
		{"CANCELLED", "SUCCEEDED", "2", "2"},
	} {
		jobs := []api.CustomJob{newJob("1", c.first, "", time.Minute), newJob("2", c.second, "", time.Minute)}
		if got := statusOfRun(run.Key{Native: c.named}, jobs, began).Native; got != c.want {
			t.Errorf("%+v gives job %s", c, got)
		}
	}
}
