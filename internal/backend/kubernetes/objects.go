package kubernetes

import (
	"slices"
	"time"
)

// An object is part of what sortie sends. It is a map, so that a target's overlay can set any field.
type object = map[string]any

// The structs below have only the fields that sortie reads. encoding/json matches their names in any case.

type metadata struct {
	Name, UID           string
	Labels, Annotations map[string]string
	CreationTimestamp   time.Time
	// DeletionTimestamp, if set, is when the object should be gone.
	DeletionTimestamp time.Time
}

// named is an object of which only the metadata matters.
type named struct{ Metadata metadata }

type condition struct{ Type, Status, Reason, Message string }

type conditions []condition

// find returns the condition of a type if it has a status.
func (c conditions) find(kind, status string) (condition, bool) {
	at := slices.IndexFunc(c, func(found condition) bool { return found.Type == kind && found.Status == status })
	if at < 0 {
		return condition{}, false
	}
	return c[at], true
}

func (c conditions) has(kind string) bool {
	_, holds := c.find(kind, "True")
	return holds
}

type job struct {
	Metadata metadata
	Spec     struct {
		Suspend     bool
		Completions int
	}
	Status struct{ Conditions conditions }
}

func (j job) hasFailed() bool { return j.Status.Conditions.has("Failed") }

func (j job) hasEnded() bool { return j.hasFailed() || j.Status.Conditions.has("Complete") }

type pod struct {
	Metadata metadata
	Spec     struct {
		NodeName, Hostname string
		Volumes            []volume
	}
	Status struct {
		Phase, Reason, Message                   string
		StartTime                                time.Time
		Conditions                               conditions
		InitContainerStatuses, ContainerStatuses []containerStatus
	}
}

type volume struct {
	PersistentVolumeClaim struct{ ClaimName string }
}

type containerStatus struct {
	Name, Image string
	State       struct {
		Waiting    *struct{ Reason, Message string }
		Running    *struct{}
		Terminated *struct {
			ExitCode        int
			Reason, Message string
		}
	}
}

func (p pod) jobUID() string { return p.Metadata.Labels["controller-uid"] }

func (p pod) isPending() bool { return p.Status.Phase == "Pending" }

func (p pod) isRunning() bool { return p.Status.Phase == "Running" }

func (p pod) hasFailed() bool { return p.Status.Phase == "Failed" }

func (p pod) hasEnded() bool { return p.hasFailed() || p.Status.Phase == "Succeeded" }

func (p pod) isLeaving() bool { return !p.Metadata.DeletionTimestamp.IsZero() }

// wasDisrupted reports whether the cluster has taken the pod away for reasons that are not the job's.
func (p pod) wasDisrupted() bool { return p.Status.Conditions.has("DisruptionTarget") }

func (p pod) containers() []containerStatus {
	return slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses)
}

func (p pod) mounts(claim string) bool {
	return slices.ContainsFunc(p.Spec.Volumes, func(v volume) bool { return v.PersistentVolumeClaim.ClaimName == claim })
}

type event struct {
	Reason, Message string
	LastTimestamp   time.Time
}

type claim struct {
	Metadata metadata
	Spec     struct {
		AccessModes []string
		Resources   struct{ Requests map[string]string }
	}
	Status struct{ Phase string }
}

func (c claim) isShared() bool { return slices.Contains(c.Spec.AccessModes, "ReadWriteMany") }

// isUsable reports whether two pods can write to the claim at once, as a run's and the access pod must.
func (c claim) isUsable() bool {
	return c.isShared() || slices.Contains(c.Spec.AccessModes, "ReadWriteOnce")
}

type quota struct {
	Metadata metadata
	Spec     struct {
		Hard          map[string]string
		Scopes        []string
		ScopeSelector *struct{}
	}
	Status struct{ Used map[string]string }
}

type node struct {
	Metadata metadata
	Status   struct{ Allocatable map[string]string }
}

// A workload is Kueue's record of a job.
type workload struct {
	Status struct{ Conditions conditions }
}
