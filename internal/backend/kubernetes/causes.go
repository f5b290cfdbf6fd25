package kubernetes

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/run"
)

// This file says, from what the cluster has, why a run has ended or why it waits.

// An ending is the cluster's reason for a run's end. Its reason is empty if the runner's own word is better.
type ending struct {
	reason run.Reason
	detail string
}

// ending reports whether the run is over as far as the cluster goes, and why.
func (s runState) ending(owner job, now time.Time) (ending, bool) {
	for _, p := range s.pods {
		if why := p.whyItCannotStart(now); why != "" {
			return ending{reason: run.ReasonSetupFailed, detail: why}, true
		}
	}

	// A sweep's worker is replaced whatever has killed it.
	hasEnded := owner.hasEnded() || slices.ContainsFunc(s.jobs, job.hasFailed)
	if hasEnded || owner.Metadata.Annotations[sweepAnnotation] == "" {
		for _, p := range s.pods {
			if end, wasKilled := p.killing(); wasKilled {
				return end, true
			}
		}
	}

	// A leader that is at work notices that another Job has failed, and says more about it.
	if !hasEnded || slices.ContainsFunc(s.leaders(), pod.isRunning) {
		return ending{}, false
	}
	return ending{detail: s.lastWords(owner)}, true
}

// killing reports whether a pod was killed for something that a replacement would do too.
func (p pod) killing() (ending, bool) {
	if !p.hasFailed() || p.wasDisrupted() {
		return ending{}, false
	}
	name := p.Metadata.Name
	said := oneLine(p.Status.Message)
	switch p.Status.Reason {
	case "Evicted": // The node's own shortages are disruptions, so this is a limit of the pod's.
		return ending{reason: run.ReasonNodeLost, detail: fmt.Sprintf("the pod %s was evicted: %s "+
			"Raise `resources: {disk_size: ...}`, or write less to /tmp and $SORTIE_SCRATCH", name, said)}, true
	case "DeadlineExceeded":
		return ending{reason: run.ReasonTimeLimit, detail: fmt.Sprintf("the pod %s has outlived its run's time", name)}, true
	}

	for _, container := range p.containers() {
		end := container.State.Terminated
		if end == nil || end.ExitCode != run.ExitKilled {
			continue
		}
		// Some runtimes do not name the reason. Nothing else kills a pod's first process unless the pod is deleted.
		if end.Reason == "OOMKilled" || end.Reason == "Error" && !p.isLeaving() {
			detail := fmt.Sprintf("the pod %s was killed for using more memory than it asked for", name)
			return ending{reason: run.ReasonOutOfMemory, detail: detail}, true
		}
	}
	return ending{}, false
}

// lastWords returns what the first pod that failed has said, or else what its Job says.
func (s runState) lastWords(owner job) string {
	for _, p := range s.pods {
		for _, container := range p.containers() {
			if end := container.State.Terminated; end != nil && end.ExitCode != 0 {
				said := strings.Join(text.LastLines(end.Message, 3), "; ")
				return strings.TrimSuffix(fmt.Sprintf("the pod %s exited with %d: %s", p.Metadata.Name, end.ExitCode, said), ": ")
			}
		}
		if p.hasFailed() && p.Status.Message != "" {
			return fmt.Sprintf("the pod %s failed: %s", p.Metadata.Name, oneLine(p.Status.Message))
		}
	}

	if owner.Metadata.Annotations[incompleteAnnotation] != "" {
		return "its submit was cut off"
	}
	for _, j := range s.jobs {
		if failure, hasFailed := j.Status.Conditions.find("Failed", "True"); hasFailed {
			return "Kubernetes says: " + oneLine(failure.Message)
		}
	}
	return "its Job has ended"
}

func oneLine(message string) string {
	return text.Printable(strings.Join(strings.Fields(message), " "))
}

// startPatience is how long a pod may hold its node while it fails to start in a way that may pass.
const startPatience = 10 * time.Minute

// refusedPull matches the answers of a registry that no second try will change.
var refusedPull = text.Pattern(`(?i)not found|manifest unknown|denied|unauthorized|forbidden|no match for platform`)

// whyItCannotStart returns the cause and the fix, if the pod holds a node and will never start on it.
func (p pod) whyItCannotStart(now time.Time) string {
	if !p.isPending() || p.isLeaving() {
		return ""
	}
	why, isFinal := p.startFailure()
	if isFinal || now.Sub(p.Status.StartTime) > startPatience {
		return why
	}
	return ""
}

// startFailure returns what has kept a container from starting, if anything has, and whether that is sure to last.
func (p pod) startFailure() (why string, isFinal bool) {
	const pullFix = "check the image's name; for a private one, give the target `pod: {spec: {imagePullSecrets: [{name: NAME}]}}`"
	for _, container := range p.containers() {
		waiting := container.State.Waiting
		if waiting == nil {
			continue
		}
		said := oneLine(cmp.Or(waiting.Message, waiting.Reason))
		switch waiting.Reason {
		case "ErrImagePull", "ImagePullBackOff":
			return fmt.Sprintf("cannot pull the image %s (%s); %s", container.Image, said, pullFix), refusedPull().MatchString(said)
		case "InvalidImageName", "ErrImageNeverPull":
			return fmt.Sprintf("cannot pull the image %s (%s); check its name", container.Image, said), true
		case "CreateContainerConfigError", "CreateContainerError":
			return fmt.Sprintf("the pod %s cannot start (%s); check the target's `pod`", p.Metadata.Name, said), false
		}
	}
	return "", false
}

// whyWaiting returns what the first of a run's Jobs that lacks a running pod is waiting for, or "".
func (b *Backend) whyWaiting(ctx context.Context, s runState, now time.Time) string {
	for _, j := range s.jobs {
		if j.hasEnded() {
			continue
		}
		why := b.whyJobWaits(ctx, j, s.podsOf(j), now)
		if why == "" {
			continue
		}
		// A run that may resume tries again, since the bucket may be out of reach only for a while.
		if failed := where(s.podsOf(j), pod.hasFailedToFetch); len(failed) > 0 {
			why += "; before that, " + runState{pods: failed}.lastWords(j)
		}
		return why
	}
	return ""
}

func (p pod) hasFailedToFetch() bool {
	return slices.ContainsFunc(p.Status.InitContainerStatuses, func(container containerStatus) bool {
		end := container.State.Terminated
		return container.Name == fetchContainer && end != nil && end.ExitCode == exitFailed
	})
}

func (b *Backend) whyJobWaits(ctx context.Context, j job, own []pod, now time.Time) string {
	if j.Spec.Suspend {
		return b.whySuspended(ctx, j)
	}
	present := 0
	for _, p := range own {
		switch {
		case p.isStuck(now):
			const format = "the node %s does not answer; Kubernetes replaces the pod %s once the node is back or is removed, " +
				"and `sortie wait` does so now"
			return fmt.Sprintf(format, p.Spec.NodeName, p.Metadata.Name)
		case p.isPending() && !p.isLeaving():
			return b.whyPodWaits(ctx, p, now)
		case !p.hasFailed():
			present++
		}
	}
	if present >= j.Spec.Completions {
		return ""
	}

	refused := b.lastWarning(ctx, j.Metadata)
	switch {
	case isOverQuota(refused):
		_, excess, _ := strings.Cut(refused, "exceeded quota: ")
		return "waiting for the namespace's quota, which other pods use (" + excess + ")"
	case refused != "":
		return "its pods are refused (" + refused + "); " + fixForRefusal(refused)
	}
	return "waiting for Kubernetes to make its pods"
}

func (b *Backend) whySuspended(ctx context.Context, j job) string {
	queue := j.Metadata.Labels[kueueLabel]
	if queue == "" {
		return "its Job is suspended"
	}
	why := "waiting in the queue " + queue
	// The user may not be allowed to read these.
	found, _ := listKueue[workload](ctx, b.api, "workloads", labelled("kueue.x-k8s.io/job-uid="+j.Metadata.UID))
	for _, w := range found {
		if unreserved, ok := w.Status.Conditions.find("QuotaReserved", "False"); ok {
			return why + ": " + oneLine(unreserved.Message)
		}
	}
	return why
}

func (b *Backend) whyPodWaits(ctx context.Context, p pod, now time.Time) string {
	if p.Spec.NodeName == "" {
		unscheduled, isTurnedDown := p.Status.Conditions.find("PodScheduled", "False")
		if !isTurnedDown || unscheduled.Message == "" {
			return "waiting for the scheduler"
		}
		return whyUnscheduled(unscheduled.Message)
	}
	if why, _ := p.startFailure(); why != "" {
		return why
	}

	for _, container := range p.Status.InitContainerStatuses {
		if container.Name == fetchContainer && container.State.Running != nil {
			return "fetching sortie's runner from the bucket, on " + p.Spec.NodeName
		}
	}

	// A healthy pod is here for a moment, or for as long as its image takes.
	why := "starting on " + p.Spec.NodeName + ", which may have to pull the image"
	if now.Sub(p.Metadata.CreationTimestamp) < 10*time.Second {
		return why
	}
	if warning := b.lastWarning(ctx, p.Metadata); warning != "" {
		return "waiting on " + p.Spec.NodeName + ": " + warning
	}
	return why
}

// whyUnscheduled adds a fix to the scheduler's count of the nodes that it has turned down.
func whyUnscheduled(message string) string {
	counts, _, _ := strings.Cut(oneLine(message), ". ") // The rest is about preemption.
	why := "waiting for a node (" + strings.TrimSuffix(counts, ".") + ")"
	switch {
	case strings.Contains(counts, "Insufficient"):
		return why + "; if none is that large, ask for less"
	case strings.Contains(counts, "PersistentVolumeClaim") || strings.Contains(counts, "persistentvolumeclaim"):
		return why + "; see why the claim has no volume"
	case strings.Contains(counts, "node affinity/selector"):
		return why + "; if none has that accelerator, ask for another, or name its label in the target's `accelerators`"
	case strings.Contains(counts, "taint"):
		return why + "; the target's `pod` can add a toleration"
	}
	return why
}

// lastWarning returns the newest that the cluster has recorded about an object, or "" if none can be read.
func (b *Backend) lastWarning(ctx context.Context, about metadata) string {
	query := url.Values{"fieldSelector": {"type=Warning,involvedObject.uid=" + about.UID}}
	found, _ := list[event](ctx, b.api, events, query)
	found = where(found, func(e event) bool { return e.Reason != "FailedScheduling" }) // The pod itself has the latest.
	if len(found) == 0 {
		return ""
	}
	newest := slices.MaxFunc(found, func(a, b event) int { return a.LastTimestamp.Compare(b.LastTimestamp) })
	return oneLine(newest.Message)
}
