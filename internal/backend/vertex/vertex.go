// Package vertex is the backend that runs a plan as a Vertex AI CustomJob.
package vertex

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	aiplatform "google.golang.org/api/aiplatform/v1"
	logging "google.golang.org/api/logging/v2"
	"google.golang.org/api/option"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/backend/googlecloud"
	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/run"
)

type job = aiplatform.GoogleCloudAiplatformV1CustomJob

// Backend implements backend.Backend.
type Backend struct {
	googlecloud.Base
	Region string
}

func (b *Backend) parent() string { return "projects/" + b.Project.ID + "/locations/" + b.Region }

func (b *Backend) jobs() *aiplatform.ProjectsLocationsCustomJobsService {
	regional := option.WithEndpoint("https://" + b.Region + "-aiplatform.googleapis.com/")
	return google.Open(b.Project.Client, aiplatform.NewService, regional).Projects.Locations.CustomJobs
}

// Submit implements backend.Backend. Vertex has no way to make a create safe to repeat.
func (b *Backend) Submit(ctx context.Context, r backend.Request) (run.Receipt, error) {
	var body job
	if err := json.Unmarshal([]byte(r.Text), &body); err != nil {
		return run.Receipt{}, err
	}
	ctx, stop := google.Lingering(ctx)
	defer stop()
	created, err := b.jobs().Create(b.parent(), &body).Context(google.Unrepeatable(ctx)).Do()
	switch {
	case google.MayHaveHappened(err):
		return run.Receipt{}, errors.Join(b.Project.Explain(err, "create the job"), backend.ErrUnknownOutcome)
	case err != nil:
		return run.Receipt{}, b.Project.Explain(err, "create the job")
	}
	return run.Receipt{Native: path.Base(created.Name)}, nil
}

var jobID = text.Pattern(`^\d+$`)

// find returns each run's jobs, oldest first. There are two if a create was repeated.
func (b *Backend) find(ctx context.Context, keys []run.Key) (map[string][]*job, error) {
	found := map[string][]*job{}
	for batch := range slices.Chunk(keys, 20) {
		var terms []string
		for _, k := range batch {
			terms = append(terms, fmt.Sprintf("labels.%s=%q", google.RunLabel, k.Run))
		}
		err := b.jobs().List(b.parent()).Filter(strings.Join(terms, " OR ")).Pages(ctx, func(page *aiplatform.GoogleCloudAiplatformV1ListCustomJobsResponse) error {
			for _, j := range page.CustomJobs {
				found[j.Labels[google.RunLabel]] = append(found[j.Labels[google.RunLabel]], j)
			}
			return nil
		})
		if err != nil {
			return nil, b.Project.Explain(err, "list Vertex AI's jobs")
		}
	}
	for _, k := range keys {
		// A new job may not be listed yet.
		if jobID().MatchString(k.Native) && !slices.ContainsFunc(found[k.Run], func(j *job) bool { return path.Base(j.Name) == k.Native }) {
			j, err := b.jobs().Get(b.parent() + "/customJobs/" + k.Native).Context(ctx).Do()
			if err == nil && j.Labels[google.RunLabel] == k.Run {
				found[k.Run] = append(found[k.Run], j)
			} else if err != nil && !google.IsMissing(err) {
				return nil, b.Project.Explain(err, "read the job "+k.Native)
			}
		}
		slices.SortFunc(found[k.Run], func(a, b *job) int { return cmp.Compare(a.CreateTime, b.CreateTime) })
	}
	return found, nil
}

// Status implements backend.Backend.
func (b *Backend) Status(ctx context.Context, keys []run.Key) (map[run.Key]run.Status, error) {
	found, err := b.find(ctx, keys)
	if err != nil {
		return nil, err
	}
	statuses := map[run.Key]run.Status{}
	for _, k := range keys {
		chosen := run.Status{Phase: run.PhaseAbsent, Detail: "its Vertex AI job has been deleted"}
		for _, j := range found[k.Run] {
			// While any of a run's jobs lives, it may yet be the one that runs it.
			status := statusOf(j, time.Now())
			if isLive, wasLive := status.Phase < run.PhaseEnded, chosen.Phase < run.PhaseEnded; chosen.Native == "" || isLive && !wasLive || isLive == wasLive && status.Native == k.Native {
				chosen = status
			}
		}
		statuses[k] = chosen
	}
	return statuses, nil
}

// errorLag is how long after its end a failed job may still get its error.
const errorLag = 90 * time.Second

var (
	timedOut    = text.Pattern(`(?i)timeout|timed out|deadline|time limit`)
	outOfMemory = text.Pattern(`(?i)out[ -]of[ -]memory`)
	preempted   = text.Pattern(`(?i)preempt|stockout`)
)

func statusOf(j *job, now time.Time) run.Status {
	state := strings.TrimPrefix(j.State, "JOB_STATE_")
	s := run.Status{Phase: run.PhaseEnded, Native: path.Base(j.Name), Detail: "Vertex AI says " + state}
	if j.Error != nil {
		s.Detail = "Vertex AI says: " + j.Error.Message
	}
	started, _ := time.Parse(time.RFC3339, j.StartTime)
	ended, _ := time.Parse(time.RFC3339, j.EndTime)
	var timeout time.Duration
	if j.JobSpec != nil && j.JobSpec.Scheduling != nil {
		timeout, _ = time.ParseDuration(j.JobSpec.Scheduling.Timeout)
	}
	switch {
	case state == "QUEUED":
		s.Phase, s.Detail = run.PhaseQueued, "Vertex AI is waiting for quota or capacity"
	case state == "PENDING":
		s.Phase, s.Detail = run.PhaseQueued, "Vertex AI is getting the machines ready"
	case !slices.Contains([]string{"SUCCEEDED", "FAILED", "CANCELLED", "EXPIRED", "PARTIALLY_SUCCEEDED"}, state),
		state == "FAILED" && j.Error == nil && now.Sub(ended).Abs() < errorLag:
		s.Phase, s.Detail = run.PhaseRunning, ""
	case started.IsZero() && state != "CANCELLED":
	case state == "EXPIRED" || state != "FAILED" && timedOut().MatchString(s.Detail) || !started.IsZero() && timeout > 0 && ended.Sub(started) >= timeout:
		s.Reason, s.Detail = run.ReasonTimeLimit, "reached its time limit"
	case state == "CANCELLED":
		s.Reason, s.Detail = run.ReasonCancelled, "cancelled in Vertex AI"
	case outOfMemory().MatchString(s.Detail):
		s.Reason = run.ReasonOutOfMemory
	case preempted().MatchString(s.Detail):
		s.Reason = run.ReasonPreempted
	}
	return s
}

// Release implements backend.Backend.
func (b *Backend) Release(ctx context.Context, k run.Key) error {
	found, err := b.find(ctx, []run.Key{k})
	for _, j := range found[k.Run] {
		if statusOf(j, time.Time{}).Phase == run.PhaseEnded {
			continue
		}
		_, refusal := b.jobs().Cancel(j.Name, &aiplatform.GoogleCloudAiplatformV1CancelCustomJobRequest{}).Context(ctx).Do()
		if refusal != nil && !google.IsMissing(refusal) && !b.isEnding(ctx, j.Name) {
			err = errors.Join(err, b.Project.Explain(refusal, "cancel the job "+path.Base(j.Name)))
		}
	}
	return err
}

// HasMachines reports whether any of a run's jobs has yet to end.
func (b *Backend) HasMachines(ctx context.Context, k run.Key) (bool, error) {
	found, err := b.find(ctx, []run.Key{k})
	return slices.ContainsFunc(found[k.Run], func(j *job) bool { return statusOf(j, time.Time{}).Phase != run.PhaseEnded }), err
}

// isEnding tells a cancel that came too late from one that failed, since both can be a 400.
func (b *Backend) isEnding(ctx context.Context, name string) bool {
	j, err := b.jobs().Get(name).Context(ctx).Do()
	return err == nil && (j.State == "JOB_STATE_CANCELLING" || j.EndTime != "" || statusOf(j, time.Time{}).Phase == run.PhaseEnded)
}

// Console returns the address of a job's page.
func (b *Backend) Console(k run.Key) string {
	return fmt.Sprintf("https://console.cloud.google.com/vertex-ai/locations/%s/training/%s?project=%s", b.Region, k.Native, b.Project.ID)
}

// Log returns the end of what the platform has logged for a job. A project may ask only 60 times a minute.
func (b *Backend) Log(ctx context.Context, k run.Key) (string, error) {
	query := &logging.ListLogEntriesRequest{
		ResourceNames: []string{"projects/" + b.Project.ID}, OrderBy: "timestamp desc", PageSize: 100,
		Filter: fmt.Sprintf(`resource.type="ml_job" AND resource.labels.job_id=%q`, k.Native),
	}
	var lines []string
	for range 3 { // an empty page can still have a next one
		page, err := google.Open(b.Project.Client, logging.NewService).Entries.List(query).Context(ctx).Do()
		if err != nil {
			return "", b.Project.Explain(err, "read the job's log")
		}
		for _, entry := range page.Entries {
			var payload struct{ Message string }
			_ = json.Unmarshal(entry.JsonPayload, &payload) // an entry has one or the other
			lines = append(lines, strings.TrimRight(entry.TextPayload+payload.Message, "\n")+"\n")
		}
		if query.PageToken = page.NextPageToken; query.PageToken == "" || lines != nil {
			break
		}
	}
	slices.Reverse(lines)
	return strings.Join(lines, ""), nil
}
