package api

import "context"

// A Build is a run of Cloud Build.
type Build struct {
	FailureInfo    *BuildFailure `json:"failureInfo,omitempty"`
	ID             string        `json:"id,omitempty"`
	Images         []string      `json:"images,omitempty"`
	LogURL         string        `json:"logUrl,omitempty"`
	Options        BuildOptions  `json:"options,omitzero"`
	Results        BuildResults  `json:"results,omitzero"`
	ServiceAccount string        `json:"serviceAccount,omitempty"`
	Source         BuildSource   `json:"source,omitzero"`
	Status         string        `json:"status,omitempty"`
	Steps          []BuildStep   `json:"steps,omitempty"`
	Tags           []string      `json:"tags,omitempty"`
	Timeout        string        `json:"timeout,omitempty"`
}

// A BuildFailure says why a build has failed.
type BuildFailure struct {
	Detail string `json:"detail,omitempty"`
	Type   string `json:"type,omitempty"`
}

// BuildOptions says where a build's log goes.
type BuildOptions struct {
	Logging string `json:"logging,omitempty"`
}

// BuildResults lists what a build has pushed.
type BuildResults struct {
	Images []BuiltImage `json:"images,omitempty"`
}

// A BuiltImage is one of those.
type BuiltImage struct {
	Digest string `json:"digest,omitempty"`
}

// A BuildSource is where a build's files are.
type BuildSource struct {
	StorageSource StorageSource `json:"storageSource,omitzero"`
}

// A StorageSource is an archive in a bucket.
type StorageSource struct {
	Bucket string `json:"bucket,omitempty"`
	Object string `json:"object,omitempty"`
}

// A BuildStep runs a container.
type BuildStep struct {
	Args []string `json:"args,omitempty"`
	Env  []string `json:"env,omitempty"`
	Name string   `json:"name,omitempty"`
}

// A BuildAccount is the one that builds run as, unless they name another.
type BuildAccount struct {
	// ServiceAccountEmail is a full name that ends in the address. It is empty if there is no such account.
	ServiceAccountEmail string `json:"serviceAccountEmail,omitempty"`
}

// A BuildPage is the newest builds of a listing.
type BuildPage struct {
	Builds []Build `json:"builds,omitempty"`
}

func buildURL(name string) string { return "https://cloudbuild.googleapis.com/v1/" + escapeName(name) }

// GetBuildAccount returns the default account of builds in a location.
func (c Client) GetBuildAccount(ctx context.Context, location string) (*BuildAccount, error) {
	return fetch[BuildAccount](ctx, c, get(buildURL(location+"/defaultServiceAccount")))
}

// CreateBuild queues a build.
func (c Client) CreateBuild(ctx context.Context, location string, build *Build) error {
	return c.do(ctx, post(buildURL(location+"/builds"), build))
}

// ListNewestBuilds returns the first page of the builds that match a filter.
func (c Client) ListNewestBuilds(ctx context.Context, location, filter string) (*BuildPage, error) {
	return fetch[BuildPage](ctx, c, get(buildURL(location+"/builds")).with("filter", filter))
}

// ProbeBuilds fails if builds cannot be listed.
func (c Client) ProbeBuilds(ctx context.Context, location string) error {
	return c.do(ctx, get(buildURL(location+"/builds")).with("pageSize", "1"))
}

// CancelBuild stops a build.
func (c Client) CancelBuild(ctx context.Context, name string) error {
	return c.do(ctx, post(buildURL(name)+":cancel", empty{}))
}
