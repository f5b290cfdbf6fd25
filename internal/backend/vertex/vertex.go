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

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/backend/googlecloud"
	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/cloud/google/api"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/run"
)

// Backend implements backend.Backend.
type Backend struct {
	googlecloud.Base
	Region string
}

func (b *Backend) parent() string { return b.Project.Location(b.Region) }

// Submit implements backend.Backend. Vertex has no way to make a create safe to repeat.
func (b *Backend) Submit(ctx context.Context, r backend.Request) (run.Receipt, error) {
	var job api.CustomJob
	if err := json.Unmarshal([]byte(r.Text), &job); err != nil {
		return run.Receipt{}, err
	}

	ctx, stop := google.Lingering(ctx)
	defer stop()
	created, err := b.Project.API.CreateJob(google.Unrepeatable(ctx), b.Region, b.parent(), &job)
	switch {
	case google.MayHaveHappened(err):
		return run.Receipt{}, errors.Join(b.Project.Explain(err, "create the job"), backend.ErrUnknownOutcome)
	case err != nil:
		return run.Receipt{}, b.Project.Explain(err, "create the job")
	}
	return run.Receipt{Native: idOf(*created)}, nil
}

func idOf(job api.CustomJob) string { return path.Base(job.Name) }

// runsPerListing keeps a listing's filter short.
const runsPerListing = 20

// find returns each run's jobs, oldest first. There are two if a create was repeated.
func (b *Backend) find(ctx context.Context, keys []run.Key) (map[string][]api.CustomJob, error) {
	found := map[string][]api.CustomJob{}
	for batch := range slices.Chunk(keys, runsPerListing) {
		jobs, err := b.Project.API.ListJobs(ctx, b.Region, b.parent(), filterFor(batch))
		if err != nil {
			return nil, b.Project.Explain(err, "list Vertex AI's jobs")
		}
		for _, job := range jobs {
			id := job.Labels[google.RunLabel]
			found[id] = append(found[id], job)
		}
	}

	for _, k := range keys {
		jobs, err := b.addUnlisted(ctx, k, found[k.Run])
		if err != nil {
			return nil, err
		}
		slices.SortFunc(jobs, func(a, b api.CustomJob) int { return cmp.Compare(a.CreateTime, b.CreateTime) })
		found[k.Run] = jobs
	}
	return found, nil
}

func filterFor(keys []run.Key) string {
	var terms []string
	for _, k := range keys {
		terms = append(terms, fmt.Sprintf("labels.%s=%q", google.RunLabel, k.Run))
	}
	return strings.Join(terms, " OR ")
}

var jobID = text.Pattern(`^\d+$`)

// addUnlisted adds the job that a key names to those that were listed. A new job may not be listed yet.
func (b *Backend) addUnlisted(ctx context.Context, k run.Key, listed []api.CustomJob) ([]api.CustomJob, error) {
	isNamed := func(job api.CustomJob) bool { return idOf(job) == k.Native }
	if !jobID().MatchString(k.Native) || slices.ContainsFunc(listed, isNamed) {
		return listed, nil
	}

	job, err := b.Project.API.GetJob(ctx, b.Region, b.parent()+"/customJobs/"+k.Native)
	switch {
	case google.IsMissing(err):
		return listed, nil
	case err != nil:
		return nil, b.Project.Explain(err, "read the job "+k.Native)
	case job.Labels[google.RunLabel] != k.Run:
		return listed, nil
	}
	return append(listed, *job), nil
}

// Release implements backend.Backend.
func (b *Backend) Release(ctx context.Context, k run.Key) error {
	found, err := b.find(ctx, []run.Key{k})
	if err != nil {
		return err
	}
	var errs []error
	for _, job := range found[k.Run] {
		if isLive(job) {
			errs = append(errs, b.cancel(ctx, job))
		}
	}
	return errors.Join(errs...)
}

func (b *Backend) cancel(ctx context.Context, job api.CustomJob) error {
	err := b.Project.API.CancelJob(ctx, b.Region, job.Name)
	if err == nil || google.IsMissing(err) || b.isEnding(ctx, job.Name) {
		return nil
	}
	return b.Project.Explain(err, "cancel the job "+idOf(job))
}

// isEnding tells a cancel that came too late from one that failed, since both can be a 400.
func (b *Backend) isEnding(ctx context.Context, name string) bool {
	job, err := b.Project.API.GetJob(ctx, b.Region, name)
	if err != nil {
		return false
	}
	return stateOf(*job) == "CANCELLING" || job.EndTime != "" || !isLive(*job)
}

// HasMachines reports whether any of a run's jobs has yet to end.
func (b *Backend) HasMachines(ctx context.Context, k run.Key) (bool, error) {
	found, err := b.find(ctx, []run.Key{k})
	return slices.ContainsFunc(found[k.Run], isLive), err
}

// Console returns the address of a job's page.
func (b *Backend) Console(k run.Key) string {
	return fmt.Sprintf("https://console.cloud.google.com/vertex-ai/locations/%s/training/%s?project=%s",
		b.Region, k.Native, b.Project.ID)
}

// Log returns the end of what the platform has logged for a job. A project may ask only 60 times a minute.
func (b *Backend) Log(ctx context.Context, k run.Key) (string, error) {
	query := &api.LogQuery{
		ResourceNames: []string{"projects/" + b.Project.ID},
		Filter:        fmt.Sprintf(`resource.type="ml_job" AND resource.labels.job_id=%q`, k.Native),
		OrderBy:       "timestamp desc",
		PageSize:      100,
	}
	for range 3 { // An empty page can still have a next one.
		page, err := b.Project.API.ListLogEntries(ctx, query)
		if err != nil {
			return "", b.Project.Explain(err, "read the job's log")
		}
		if len(page.Entries) > 0 || page.NextPageToken == "" {
			return logText(page.Entries), nil
		}
		query.PageToken = page.NextPageToken
	}
	return "", nil
}

// logText returns the lines of entries that are listed newest first.
func logText(entries []api.LogEntry) string {
	var lines strings.Builder
	for _, entry := range slices.Backward(entries) {
		var payload struct{ Message string }
		_ = json.Unmarshal(entry.JSONPayload, &payload) // An entry has one payload or the other.
		lines.WriteString(strings.TrimRight(entry.TextPayload+payload.Message, "\n") + "\n")
	}
	return lines.String()
}
