package api

import "context"

// A CustomJob is a job of Vertex AI.
type CustomJob struct {
	CreateTime  string            `json:"createTime,omitempty"`
	DisplayName string            `json:"displayName,omitempty"`
	EndTime     string            `json:"endTime,omitempty"`
	Error       *Status           `json:"error,omitempty"`
	JobSpec     JobSpec           `json:"jobSpec,omitzero"`
	Labels      map[string]string `json:"labels,omitempty"`
	Name        string            `json:"name,omitempty"`
	StartTime   string            `json:"startTime,omitempty"`
	State       string            `json:"state,omitempty"`
}

// A JobSpec says what a job runs, and on what.
type JobSpec struct {
	EnableWebAccess bool          `json:"enableWebAccess,omitempty"`
	Scheduling      JobScheduling `json:"scheduling,omitzero"`
	ServiceAccount  string        `json:"serviceAccount,omitempty"`
	WorkerPoolSpecs []WorkerPool  `json:"workerPoolSpecs,omitempty"`
}

// JobScheduling says when Vertex AI may stop a job.
type JobScheduling struct {
	Strategy string `json:"strategy,omitempty"`
	Timeout  string `json:"timeout,omitempty"`
}

// A WorkerPool is replicas of one shape.
type WorkerPool struct {
	ContainerSpec ContainerSpec `json:"containerSpec,omitzero"`
	DiskSpec      DiskSpec      `json:"diskSpec,omitzero"`
	MachineSpec   MachineSpec   `json:"machineSpec,omitzero"`
	ReplicaCount  int64         `json:"replicaCount,omitempty,string"`
}

// A ContainerSpec says what a replica runs.
type ContainerSpec struct {
	Command  []string `json:"command,omitempty"`
	ImageURI string   `json:"imageUri,omitempty"`
}

// A DiskSpec describes a replica's disk.
type DiskSpec struct {
	BootDiskSizeGB int64  `json:"bootDiskSizeGb,omitempty"`
	BootDiskType   string `json:"bootDiskType,omitempty"`
}

// A MachineSpec describes a replica's machine.
type MachineSpec struct {
	AcceleratorCount int    `json:"acceleratorCount,omitempty"`
	AcceleratorType  string `json:"acceleratorType,omitempty"`
	MachineType      string `json:"machineType,omitempty"`
}

// vertexURL returns the address of a resource. Each region has a host of its own.
func vertexURL(region, name string) string {
	return "https://" + region + "-aiplatform.googleapis.com/v1/" + escapeName(name)
}

// CreateJob queues a job. A repeat queues another.
func (c Client) CreateJob(ctx context.Context, region, parent string, job *CustomJob) (*CustomJob, error) {
	return fetch[CustomJob](ctx, c, post(vertexURL(region, parent+"/customJobs"), job))
}

// GetJob returns a job.
func (c Client) GetJob(ctx context.Context, region, name string) (*CustomJob, error) {
	return fetch[CustomJob](ctx, c, get(vertexURL(region, name)))
}

// CancelJob starts to stop a job.
func (c Client) CancelJob(ctx context.Context, region, name string) error {
	return c.do(ctx, post(vertexURL(region, name)+":cancel", empty{}))
}

// ListJobs returns the jobs that match a filter.
func (c Client) ListJobs(ctx context.Context, region, parent, filter string) ([]CustomJob, error) {
	return list[CustomJob](ctx, c, get(vertexURL(region, parent+"/customJobs")).with("filter", filter), "customJobs")
}

// ProbeJobs fails if jobs cannot be listed.
func (c Client) ProbeJobs(ctx context.Context, region, parent string) error {
	return c.do(ctx, get(vertexURL(region, parent+"/customJobs")).with("pageSize", "1"))
}
