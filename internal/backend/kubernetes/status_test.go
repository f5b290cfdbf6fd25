//go:build linux

package kubernetes_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/test/testenv"
)

const (
	failedJob = `{"status": {"conditions": [{"type": "Failed", "status": "True", "message": "too many failures"}]}}`
	longAgo   = `"2020-01-01T00:00:00Z"`
)

// putOver stores an object that is the first text with the second over it.
func (s *server) putOver(key, base, changes string) {
	var patch object
	testenv.Must(s.t, json.Unmarshal([]byte(changes), &patch))
	s.put(key, base)
	merge(s.get(key), patch)
}

// putRun stores a run's Job and its pod, each with some changes. It has no pod if pod is empty.
func (s *server) putRun(job, pod string) {
	const labels = `"labels": {"sortie/run": "` + runID + `", "job-name": "sortie-` + runID + `"}`
	s.putOver(jobKey, `{"metadata": {`+labels+`}, "spec": {"completions": 1}}`, job)
	if pod != "" {
		now := `"` + time.Now().Format(time.RFC3339) + `"`
		s.putOver("pods/p", `{"metadata": {`+labels+`, "creationTimestamp": `+now+`},
			"spec": {"nodeName": "g1", "hostname": "sortie-`+runID+`-0"}, "status": {"phase": "Pending", "startTime": `+now+`}}`, pod)
	}
}

func (s *server) status() run.Status {
	b, _ := s.newRun("")
	statuses, err := b.Status(s.t.Context(), []run.Key{key})
	testenv.Must(s.t, err)
	return statuses[key]
}

func waiting(reason, message string) string {
	return `"containerStatuses": [{"image": "lab/x:1", "state": {"waiting": {"reason": "` + reason + `", "message": "` + message + `"}}}]`
}

func terminated(fields string) string {
	return `"phase": "Failed", "containerStatuses": [{"state": {"terminated": {` + fields + `}}}]`
}

func TestStatusSaysWhy(t *testing.T) {
	for name, c := range map[string]struct {
		job, pod string
		phase    run.Phase
		reason   run.Reason
		detail   string
	}{
		"running":   {`{}`, `{"status": {"phase": "Running"}}`, run.PhaseRunning, "", ""},
		"starting":  {`{}`, `{}`, run.PhaseQueued, "", "starting on g1"},
		"suspended": {`{"spec": {"suspend": true}}`, "", run.PhaseQueued, "", "its Job is suspended"},
		"in Kueue": {`{"metadata": {"labels": {"kueue.x-k8s.io/queue-name": "main"}}, "spec": {"suspend": true}}`, "",
			run.PhaseQueued, "", "waiting in the queue main: insufficient unused quota"},
		"over the quota": {`{}`, "", run.PhaseQueued, "", "the namespace's quota, which other pods use (lab, requested: gpu=1)"},
		"unschedulable": {`{}`, `{"spec": {"nodeName": null}, "status": {"conditions": [{"type": "PodScheduled", "status": "False",
			"message": "0/2 nodes are available: 2 Insufficient cpu. preemption: not helpful."}]}}`,
			run.PhaseQueued, "", "(0/2 nodes are available: 2 Insufficient cpu); if none is that large, ask for less"},
		"a registry that is slow": {`{}`, `{"status": {` + waiting("ErrImagePull", "i/o timeout") + `}}`,
			run.PhaseQueued, "", "cannot pull the image lab/x:1 (i/o timeout)"},
		"a registry that stays slow": {`{}`, `{"status": {"startTime": ` + longAgo + `, ` + waiting("ImagePullBackOff", "i/o timeout") + `}}`,
			run.PhaseEnded, run.ReasonSetupFailed, "cannot pull the image"},
		"a large image": {`{}`, `{"status": {"startTime": ` + longAgo + `, ` + waiting("ContainerCreating", "") + `}}`,
			run.PhaseQueued, "", "may have to pull the image"},
		"no such image": {`{}`, `{"status": {` + waiting("ErrImagePull", "lab/x:1: not found") + `}}`,
			run.PhaseEnded, run.ReasonSetupFailed, "imagePullSecrets"},
		"memory": {`{}`, `{"status": {` + terminated(`"exitCode": 137, "reason": "OOMKilled"`) + `}}`,
			run.PhaseEnded, run.ReasonOutOfMemory, "more memory"},
		"memory, where the runtime does not say": {failedJob, `{"status": {` + terminated(`"exitCode": 137, "reason": "Error"`) + `}}`,
			run.PhaseEnded, run.ReasonOutOfMemory, "more memory"},
		"memory, in one worker of a sweep": {`{"metadata": {"annotations": {"sortie/sweep": "true"}}}`,
			`{"status": {` + terminated(`"exitCode": 137, "reason": "OOMKilled"`) + `}}`, run.PhaseQueued, "", ""},
		"an eviction that outlasted its grace": {`{}`, `{"status": {"conditions": [{"type": "DisruptionTarget", "status": "True"}], ` +
			terminated(`"exitCode": 137, "reason": "Error"`) + `}}`, run.PhaseQueued, "", ""},
		"disk": {failedJob, `{"status": {"phase": "Failed", "reason": "Evicted", "message": "Pod ephemeral local storage usage exceeds 1Gi."}}`,
			run.PhaseEnded, run.ReasonNodeLost, "exceeds 1Gi. Raise `resources: {disk_size"},
		"a bucket that pods cannot reach": {`{}`, `{"status": {"phase": "Failed", "initContainerStatuses": [{"name": "fetch",
			"state": {"terminated": {"exitCode": 1, "message": "cannot fetch the runner"}}}]}}`,
			run.PhaseQueued, "", "before that, the pod p exited with 1: cannot fetch the runner"},
		"no shell": {failedJob, `{"status": {` + terminated(`"exitCode": 128, "message": "stat /bin/sh: no such file"`) + `}}`,
			run.PhaseEnded, "", "the pod p exited with 128: stat /bin/sh: no such file"},
		"a failed Job with no pod": {failedJob, "", run.PhaseEnded, "", "Kubernetes says: too many failures"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newServer(t)
			s.putRun(c.job, c.pod)
			s.put("workloads/w", `{"status": {"conditions": [{"type": "QuotaReserved", "status": "False", "message": "insufficient unused quota"}]}}`)
			s.put("events/e", `{"reason": "FailedCreate", "message": "Error creating: exceeded quota: lab, requested: gpu=1"}`)

			got := s.status()
			if got.Phase != c.phase || got.Reason != c.reason || !strings.Contains(got.Detail, c.detail) {
				t.Errorf("want phase %d, reason %q and %q, but got %+v", c.phase, c.reason, c.detail, got)
			}
		})
	}
}

func TestDeletedJobIsAbsentOnlyOnceItsPodsHaveStopped(t *testing.T) {
	s := newServer(t)
	s.putRun(`{}`, `{"status": {"phase": "Running"}}`)
	delete(s.objects, jobKey)
	testenv.Equal(t, "with a pod", s.status().Phase, run.PhaseRunning)
	delete(s.objects, "pods/p")
	testenv.Equal(t, "with none", s.status().Phase, run.PhaseAbsent)
}

// putFirstAttempt stores a run whose leader has started in a pod of this name.
func (s *server) putFirstAttempt(resume *plan.Resume, podName string) {
	_, p := s.newRun("")
	p.Resume = resume
	ctx := s.t.Context()
	folder := run.Folder(runID)
	testenv.Must(s.t, store.PutJSON(ctx, s.store, folder.Plan(), p))
	testenv.Must(s.t, s.store.Create(ctx, folder.Attempt(1), nil))
	testenv.Must(s.t, s.store.Create(ctx, folder.Launch()+"/seats/0/1", []byte(podName)))
}

func TestReplacementThatWaits(t *testing.T) {
	for name, c := range map[string]struct {
		resume *plan.Resume
		holder string
		want   run.Status
	}{
		"is a requeue":                  {&plan.Resume{MaxAttempts: 2}, "earlier", run.Status{Phase: run.PhaseQueued, Requeues: 1}},
		"ends a run that cannot resume": {nil, "earlier", run.Status{Phase: run.PhaseEnded, Reason: run.ReasonNodeLost}},
		"may be a pod that has started": {nil, "p", run.Status{Phase: run.PhaseQueued}},
	} {
		s := newServer(t)
		s.putRun(`{}`, `{}`)
		s.putFirstAttempt(c.resume, c.holder)
		got := s.status()
		testenv.Equal(t, name, run.Status{Phase: got.Phase, Reason: got.Reason, Requeues: got.Requeues}, c.want)
	}
}

func TestPodOnASilentNodeIsGivenUp(t *testing.T) {
	s := newServer(t)
	b, _ := s.newRun("")
	soon := `"` + time.Now().Format(time.RFC3339) + `"`
	for _, c := range []struct {
		deleted string
		isStuck bool
	}{{soon, false}, {longAgo, true}} {
		s.putRun(`{}`, `{"metadata": {"deletionTimestamp": `+c.deleted+`}, "status": {"phase": "Running"}}`)
		testenv.Equal(t, "whether it needs replacing", s.status().NeedsReplacing, c.isStuck)
		testenv.Must(t, b.ReplaceLost(t.Context(), []run.Key{key}))
		testenv.Equal(t, "whether the pod is gone", s.get("pods/p") == nil, c.isStuck)
	}
}
