package api

import (
	"context"
	"time"
)

// An Instance is a VM.
type Instance struct {
	Disks                  []AttachedDisk      `json:"disks,omitempty"`
	GuestAccelerators      []AcceleratorConfig `json:"guestAccelerators,omitempty"`
	Labels                 map[string]string   `json:"labels,omitempty"`
	LastStartTimestamp     string              `json:"lastStartTimestamp,omitempty"`
	MachineType            string              `json:"machineType,omitempty"`
	Metadata               Metadata            `json:"metadata,omitzero"`
	Name                   string              `json:"name,omitempty"`
	NetworkInterfaces      []NetworkInterface  `json:"networkInterfaces,omitempty"`
	Scheduling             Scheduling          `json:"scheduling,omitzero"`
	ServiceAccounts        []ServiceAccount    `json:"serviceAccounts,omitempty"`
	ShieldedInstanceConfig ShieldedVM          `json:"shieldedInstanceConfig,omitzero"`
	Status                 string              `json:"status,omitempty"`
	Tags                   Tags                `json:"tags,omitzero"`

	// Seen is when Google gave this description, by its own clock.
	Seen time.Time `json:"-"`
}

func (i *Instance) setSeen(date time.Time) { i.Seen = date }

// An AttachedDisk is a disk of a VM.
type AttachedDisk struct {
	AutoDelete       bool    `json:"autoDelete,omitempty"`
	Boot             bool    `json:"boot,omitempty"`
	InitializeParams NewDisk `json:"initializeParams,omitzero"`
}

// A NewDisk is one that is made with its VM.
type NewDisk struct {
	DiskSizeGB  int64             `json:"diskSizeGb,omitempty,string"`
	DiskType    string            `json:"diskType,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	SourceImage string            `json:"sourceImage,omitempty"`
}

// An AcceleratorConfig adds GPUs to a VM.
type AcceleratorConfig struct {
	AcceleratorCount int    `json:"acceleratorCount,omitempty"`
	AcceleratorType  string `json:"acceleratorType,omitempty"`
}

// Metadata is what a VM can ask about itself.
type Metadata struct {
	Items []MetadataItem `json:"items,omitempty"`
}

// A MetadataItem is one value of that.
type MetadataItem struct {
	Key   string `json:"key,omitempty"`
	Value string `json:"value,omitempty"`
}

// A NetworkInterface puts a VM in a network.
type NetworkInterface struct {
	AccessConfigs []AccessConfig `json:"accessConfigs,omitempty"`
	Network       string         `json:"network,omitempty"`
	Subnetwork    string         `json:"subnetwork,omitempty"`
}

// An AccessConfig gives a VM an external address.
type AccessConfig struct {
	Type string `json:"type,omitempty"`
}

// Scheduling says when Google stops a VM, and what it does then.
type Scheduling struct {
	// AutomaticRestart is sent even if it is false, since Google's default is true.
	AutomaticRestart          bool     `json:"automaticRestart"`
	InstanceTerminationAction string   `json:"instanceTerminationAction,omitempty"`
	MaxRunDuration            Duration `json:"maxRunDuration,omitzero"`
	OnHostMaintenance         string   `json:"onHostMaintenance,omitempty"`
	PreemptionNoticeDuration  Duration `json:"preemptionNoticeDuration,omitzero"`
	ProvisioningModel         string   `json:"provisioningModel,omitempty"`
}

// A Duration is a length of time, as Compute Engine takes it.
type Duration struct {
	Seconds int64 `json:"seconds,omitempty,string"`
}

// A ServiceAccount is what a VM runs as.
type ServiceAccount struct {
	Email  string   `json:"email,omitempty"`
	Scopes []string `json:"scopes,omitempty"`
}

// ShieldedVM holds the protections of a VM's boot.
type ShieldedVM struct {
	EnableIntegrityMonitoring bool `json:"enableIntegrityMonitoring,omitempty"`
	EnableSecureBoot          bool `json:"enableSecureBoot,omitempty"`
	EnableVTPM                bool `json:"enableVtpm,omitempty"`
}

// Tags are what firewall rules go by.
type Tags struct {
	Items []string `json:"items,omitempty"`
}

// A ZoneOperation is work that Compute Engine has taken on.
type ZoneOperation struct {
	Error  OperationErrors `json:"error,omitzero"`
	Name   string          `json:"name,omitempty"`
	Status string          `json:"status,omitempty"`
}

// OperationErrors lists why a ZoneOperation has failed.
type OperationErrors struct {
	Errors []OperationError `json:"errors,omitempty"`
}

// An OperationError is one of those reasons.
type OperationError struct {
	Code    string `json:"code,omitempty"`
	Message string `json:"message,omitempty"`
}

// A Quota is a limit on something that is billed.
type Quota struct {
	Limit  float64 `json:"limit,omitempty"`
	Metric string  `json:"metric,omitempty"`
	Usage  float64 `json:"usage,omitempty"`
}

// A ComputeProject is what Compute Engine knows of a project.
type ComputeProject struct {
	DefaultServiceAccount string  `json:"defaultServiceAccount,omitempty"`
	Quotas                []Quota `json:"quotas,omitempty"`
}

// A Region has quotas of its own.
type Region struct {
	Name   string  `json:"name,omitempty"`
	Quotas []Quota `json:"quotas,omitempty"`
}

// A Network is a VPC network.
type Network struct {
	AutoCreateSubnetworks bool     `json:"autoCreateSubnetworks,omitempty"`
	Name                  string   `json:"name,omitempty"`
	Subnetworks           []string `json:"subnetworks,omitempty"`
}

// A Subnetwork is a network's part in one region.
type Subnetwork struct {
	Name                  string `json:"name,omitempty"`
	Network               string `json:"network,omitempty"`
	PrivateIPGoogleAccess bool   `json:"privateIpGoogleAccess,omitempty"`
	SelfLink              string `json:"selfLink,omitempty"`
}

// A Router may give a network Cloud NAT.
type Router struct {
	NATs    []NAT  `json:"nats,omitempty"`
	Network string `json:"network,omitempty"`
}

// A NAT lets machines with no external address reach the internet.
type NAT struct {
	Name string `json:"name,omitempty"`
}

func computeURL(project string, parts ...string) string {
	return "https://compute.googleapis.com/compute/v1/projects/" + joinParts(append([]string{project}, parts...)...)
}

// InstanceURL returns the address of a VM.
func InstanceURL(project, zone, name string) string {
	return computeURL(project, "zones", zone, "instances", name)
}

// CreateInstance starts to make a VM. Google does that only once for a requestID.
func (c Client) CreateInstance(ctx context.Context, project, zone, requestID string, vm *Instance) (*ZoneOperation, error) {
	create := post(computeURL(project, "zones", zone, "instances"), vm)
	return fetch[ZoneOperation](ctx, c, create.with("requestId", requestID))
}

// GetInstance returns a VM.
func (c Client) GetInstance(ctx context.Context, project, zone, name string) (*Instance, error) {
	return fetch[Instance](ctx, c, get(InstanceURL(project, zone, name)))
}

// DeleteInstance starts to delete a VM.
func (c Client) DeleteInstance(ctx context.Context, project, zone, name string) error {
	return c.do(ctx, remove(InstanceURL(project, zone, name)))
}

// ListInstances returns the VMs that match a filter.
func (c Client) ListInstances(ctx context.Context, project, zone, filter string) ([]Instance, error) {
	return list[Instance](ctx, c, get(computeURL(project, "zones", zone, "instances")).with("filter", filter), "items")
}

// ProbeInstances fails if VMs cannot be listed.
func (c Client) ProbeInstances(ctx context.Context, project, zone string) error {
	return c.do(ctx, get(computeURL(project, "zones", zone, "instances")).with("maxResults", "1"))
}

// GetZoneOperation returns how far an operation has got.
func (c Client) GetZoneOperation(ctx context.Context, project, zone, name string) (*ZoneOperation, error) {
	return fetch[ZoneOperation](ctx, c, get(computeURL(project, "zones", zone, "operations", name)))
}

// ProbeMachineType fails if a zone has no such type.
func (c Client) ProbeMachineType(ctx context.Context, project, zone, name string) error {
	return c.do(ctx, get(computeURL(project, "zones", zone, "machineTypes", name)))
}

// ProbeGPUType fails if a zone has no such GPU.
func (c Client) ProbeGPUType(ctx context.Context, project, zone, name string) error {
	return c.do(ctx, get(computeURL(project, "zones", zone, "acceleratorTypes", name)))
}

// ProbeImage fails if a project has no such boot image.
func (c Client) ProbeImage(ctx context.Context, project, name string) error {
	return c.do(ctx, get(computeURL(project, "global", "images", name)))
}

// ProbeImageFamily fails if a project has no boot image in that family.
func (c Client) ProbeImageFamily(ctx context.Context, project, family string) error {
	return c.do(ctx, get(computeURL(project, "global", "images", "family", family)))
}

// GetComputeProject returns a project's own quotas, and its default account.
func (c Client) GetComputeProject(ctx context.Context, project string) (*ComputeProject, error) {
	return fetch[ComputeProject](ctx, c, get(computeURL(project)))
}

// GetRegion returns a region's quotas.
func (c Client) GetRegion(ctx context.Context, project, region string) (*Region, error) {
	return fetch[Region](ctx, c, get(computeURL(project, "regions", region)))
}

// GetNetwork returns a network.
func (c Client) GetNetwork(ctx context.Context, project, name string) (*Network, error) {
	return fetch[Network](ctx, c, get(computeURL(project, "global", "networks", name)))
}

// GetSubnetwork returns a subnet.
func (c Client) GetSubnetwork(ctx context.Context, project, region, name string) (*Subnetwork, error) {
	return fetch[Subnetwork](ctx, c, get(computeURL(project, "regions", region, "subnetworks", name)))
}

// ListRouters returns the routers in a region.
func (c Client) ListRouters(ctx context.Context, project, region string) ([]Router, error) {
	return list[Router](ctx, c, get(computeURL(project, "regions", region, "routers")), "items")
}
