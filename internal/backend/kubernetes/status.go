package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/run"
)

// A runState is all that the cluster has of one run.
type runState struct {
	id   string
	jobs []job
	pods []pod
}

// runsPerListing keeps a listing's selector short.
const runsPerListing = 50

func (b *Backend) find(ctx context.Context, keys []run.Key) (map[string]runState, error) {
	found := map[string]runState{}
	for batch := range slices.Chunk(keys, runsPerListing) {
		var ids []string
		for _, k := range batch {
			ids = append(ids, k.Run)
		}
		query := labelled(fmt.Sprintf("%s in (%s)", runLabel, strings.Join(ids, ",")))

		var allJobs []job
		var allPods []pod
		var listings errgroup.Group
		listings.Go(func() (err error) {
			allJobs, err = list[job](ctx, b.api, jobs, query)
			return err
		})
		listings.Go(func() (err error) {
			allPods, err = list[pod](ctx, b.api, pods, query)
			return err
		})
		if err := listings.Wait(); err != nil {
			return nil, err
		}

		for _, id := range ids {
			found[id] = runState{
				id:   id,
				jobs: where(allJobs, func(j job) bool { return j.Metadata.Labels[runLabel] == id }),
				pods: where(allPods, func(p pod) bool { return p.Metadata.Labels[runLabel] == id }),
			}
		}
	}
	return found, nil
}

func where[T any](all []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !keep(item) })
}

// owner returns the run's first Job.
func (s runState) owner() (job, bool) {
	at := slices.IndexFunc(s.jobs, func(j job) bool { return j.Metadata.Name == jobName(s.id) })
	if at < 0 {
		return job{}, false
	}
	return s.jobs[at], true
}

func (s runState) podsOf(j job) []pod {
	return where(s.pods, func(p pod) bool { return p.Metadata.Labels["job-name"] == j.Metadata.Name })
}

// leaders returns the pods that have the first node's place: the present one, and any that it replaces.
func (s runState) leaders() []pod {
	return where(s.pods, func(p pod) bool { return p.Spec.Hostname == jobName(s.id)+"-0" })
}

// Status implements backend.Backend.
func (b *Backend) Status(ctx context.Context, keys []run.Key) (map[run.Key]run.Status, error) {
	found, err := b.find(ctx, keys)
	if err != nil {
		return nil, err
	}
	statuses := map[run.Key]run.Status{}
	for _, k := range keys {
		statuses[k] = b.statusOf(ctx, found[k.Run])
	}
	return statuses, nil
}

func (b *Backend) statusOf(ctx context.Context, s runState) run.Status {
	now := b.api.now()
	owner, hasJob := s.owner()
	// Until a pod has stopped, its runner may yet say how the run has ended.
	isAtWork := func(p pod) bool { return p.isRunning() && !p.isStuck(now) }
	if !hasJob && slices.ContainsFunc(s.pods, isAtWork) {
		return run.Status{Phase: run.PhaseRunning}
	}
	if !hasJob {
		return run.Status{Phase: run.PhaseAbsent, Detail: jobIsGone}
	}

	status := run.Status{Native: owner.Metadata.Name}
	end, hasEnded := s.ending(owner, now)
	switch {
	case hasEnded:
		status.Phase = run.PhaseEnded
		status.Reason = end.reason
		status.Detail = end.detail
		return status
	case owner.Metadata.Annotations[incompleteAnnotation] != "":
		return run.Status{Phase: run.PhaseQueued, Detail: "its submit is not complete", IsIncomplete: true}
	}

	status.Phase = run.PhaseRunning
	if why := b.whyWaiting(ctx, s, now); why != "" {
		status.Phase = run.PhaseQueued
		status.Detail = why
	}
	status.NeedsReplacing = slices.ContainsFunc(s.pods, func(p pod) bool { return p.isStuck(now) })
	if status.Phase == run.PhaseQueued && !slices.ContainsFunc(s.leaders(), isAtWork) {
		b.addHistory(ctx, s, &status)
	}
	return status
}

const jobIsGone = "its Job is gone, and its runner left no result; that happens if the Job is deleted, " +
	"or an hour after a pod was killed for memory or never got its image"

// addHistory is for a run whose leader has no pod at work, and may have had some before.
// What it cannot read, it leaves out.
func (b *Backend) addHistory(ctx context.Context, s runState, status *run.Status) {
	leaders := seat{store: b.store, folder: run.Folder(s.id)}
	taken, err := leaders.count(ctx)
	if err != nil || taken == 0 {
		return
	}
	// The pod that was seen waiting may have started since.
	last, err := leaders.holder(ctx, taken)
	isLast := func(p pod) bool { return p.Metadata.Name == last }
	hasStopped := func(p pod) bool { return p.hasEnded() || p.isLeaving() }
	if at := slices.IndexFunc(s.pods, isLast); err != nil || at >= 0 && !hasStopped(s.pods[at]) {
		return
	}
	status.Requeues = taken

	// The next leader would only end the run, and need not wait for its GPUs to do that.
	record, err := run.Read(ctx, b.store, s.id)
	if err != nil || record.Plan.Sweep != nil {
		return
	}
	if action, reason := run.Decide(record.Plan, record.Attempts, record.Facts(run.JobStarted)); action == run.End {
		outcome := run.Interruption(record.Attempts).With(reason)
		*status = run.Status{Phase: run.PhaseEnded, Native: status.Native, Reason: outcome.Reason, Detail: outcome.Message}
	}
}

// stuckAfter is how long past its grace a pod may take to be reported as stopped.
const stuckAfter = time.Minute

// isStuck reports whether a pod should be gone, and its node has not said that it is.
// Kubernetes does not replace such a pod until the node answers again, or is removed from the cluster.
func (p pod) isStuck(now time.Time) bool {
	return p.isLeaving() && !p.hasEnded() && now.Sub(p.Metadata.DeletionTimestamp) > stuckAfter
}

// ReplaceLost implements backend.Replacer. It gives up the pods whose nodes do not answer, so that their Jobs
// make others. If such a pod still lives, it stops when it finds its seat taken.
func (b *Backend) ReplaceLost(ctx context.Context, keys []run.Key) error {
	found, err := b.find(ctx, keys)
	if err != nil {
		return err
	}
	var errs []error
	for _, s := range found {
		for _, p := range s.pods {
			if p.isStuck(b.api.now()) {
				errs = append(errs, b.giveUp(ctx, p))
			}
		}
	}
	return errors.Join(errs...)
}

func (b *Backend) giveUp(ctx context.Context, p pod) error {
	err := b.api.patch(ctx, pods, p.Metadata.Name, object{"metadata": object{"finalizers": nil}})
	if err != nil && !hasCode(err, http.StatusNotFound) {
		return err
	}
	return b.api.removeWith(ctx, pods, p.Metadata.Name, object{"gracePeriodSeconds": 0})
}
