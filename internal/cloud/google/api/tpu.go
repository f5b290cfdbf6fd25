package api

import (
	"context"
	"time"
)

// A QueuedResource is a request for a TPU slice. It holds the slice once there is capacity.
type QueuedResource struct {
	CreateTime     string         `json:"createTime,omitempty"`
	Name           string         `json:"name,omitempty"`
	QueueingPolicy QueueingPolicy `json:"queueingPolicy,omitzero"`
	Spot           *Spot          `json:"spot,omitempty"`
	State          QueueState     `json:"state,omitzero"`
	TPU            TPU            `json:"tpu,omitzero"`

	// Seen is when Google gave this description, by its own clock.
	Seen time.Time `json:"-"`
}

func (q *QueuedResource) setSeen(date time.Time) { q.Seen = date }

// A QueueingPolicy says how long a request waits.
type QueueingPolicy struct {
	ValidUntilDuration string `json:"validUntilDuration,omitempty"`
}

// Spot asks, by being there, for a slice that Google may take back.
type Spot struct{}

// A QueueState says how far a request has got.
type QueueState struct {
	FailedData QueueFailure `json:"failedData,omitzero"`
	State      string       `json:"state,omitempty"`
}

// A QueueFailure says why a request has failed.
type QueueFailure struct {
	Error Status `json:"error,omitzero"`
}

// TPU lists the slices that a request is for.
type TPU struct {
	NodeSpec []NodeSpec `json:"nodeSpec,omitempty"`
}

// A NodeSpec names one of them.
type NodeSpec struct {
	Node   Node   `json:"node,omitzero"`
	NodeID string `json:"nodeId,omitempty"`
	Parent string `json:"parent,omitempty"`
}

// A Node is a slice, with all of its hosts.
type Node struct {
	AcceleratorType        string            `json:"acceleratorType,omitempty"`
	Labels                 map[string]string `json:"labels,omitempty"`
	Metadata               map[string]string `json:"metadata,omitempty"`
	NetworkConfig          NodeNetwork       `json:"networkConfig"`
	RuntimeVersion         string            `json:"runtimeVersion,omitempty"`
	ServiceAccount         NodeAccount       `json:"serviceAccount,omitzero"`
	ShieldedInstanceConfig ShieldedNode      `json:"shieldedInstanceConfig,omitzero"`
	Tags                   []string          `json:"tags,omitempty"`
}

// A NodeNetwork puts a slice in a network.
type NodeNetwork struct {
	EnableExternalIPs bool   `json:"enableExternalIps,omitempty"`
	Network           string `json:"network,omitempty"`
	Subnetwork        string `json:"subnetwork,omitempty"`
}

// A NodeAccount is what a slice runs as.
type NodeAccount struct {
	Email string   `json:"email,omitempty"`
	Scope []string `json:"scope,omitempty"`
}

// ShieldedNode holds the protections of a slice's boot.
type ShieldedNode struct {
	EnableSecureBoot bool `json:"enableSecureBoot,omitempty"`
}

// A TPUOperation is work that the TPU API has taken on.
type TPUOperation struct {
	Done  bool   `json:"done,omitempty"`
	Error Status `json:"error,omitzero"`
	Name  string `json:"name,omitempty"`
}

// A TPUType is a shape of slice that a zone offers.
type TPUType struct {
	Type string `json:"type,omitempty"`
}

// A TPURuntime is an image for slices that a zone offers.
type TPURuntime struct {
	Version string `json:"version,omitempty"`
}

// TPUURL returns the address of one of the TPU API's resources, given its full name.
func TPUURL(name string) string { return "https://tpu.googleapis.com/v2/" + escapeName(name) }

// CreateQueuedResource starts to queue a request. Google does that only once for a requestID.
func (c Client) CreateQueuedResource(
	ctx context.Context, parent, id, requestID string, slice *QueuedResource,
) (*TPUOperation, error) {
	create := post(TPUURL(parent+"/queuedResources"), slice)
	return fetch[TPUOperation](ctx, c, create.with("queuedResourceId", id).with("requestId", requestID))
}

// GetQueuedResource returns a request.
func (c Client) GetQueuedResource(ctx context.Context, name string) (*QueuedResource, error) {
	return fetch[QueuedResource](ctx, c, get(TPUURL(name)))
}

// DeleteQueuedResource starts to delete a request, and with it any slice that it holds.
func (c Client) DeleteQueuedResource(ctx context.Context, name string) error {
	return c.do(ctx, remove(TPUURL(name)).with("force", "true"))
}

// ListQueuedResources returns all the requests in a zone.
func (c Client) ListQueuedResources(ctx context.Context, parent string) ([]QueuedResource, error) {
	return list[QueuedResource](ctx, c, get(TPUURL(parent+"/queuedResources")), "queuedResources")
}

// ProbeQueuedResources fails if requests cannot be listed.
func (c Client) ProbeQueuedResources(ctx context.Context, parent string) error {
	return c.do(ctx, get(TPUURL(parent+"/queuedResources")).with("pageSize", "1"))
}

// GetTPUOperation returns how far an operation has got.
func (c Client) GetTPUOperation(ctx context.Context, name string) (*TPUOperation, error) {
	return fetch[TPUOperation](ctx, c, get(TPUURL(name)))
}

// ListTPUTypes returns the shapes of slice in a zone.
func (c Client) ListTPUTypes(ctx context.Context, parent string) ([]TPUType, error) {
	return list[TPUType](ctx, c, get(TPUURL(parent+"/acceleratorTypes")), "acceleratorTypes")
}

// ListTPURuntimes returns the runtime versions in a zone.
func (c Client) ListTPURuntimes(ctx context.Context, parent string) ([]TPURuntime, error) {
	return list[TPURuntime](ctx, c, get(TPUURL(parent+"/runtimeVersions")), "runtimeVersions")
}
