package api

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
)

// A Bucket holds objects in Cloud Storage.
type Bucket struct {
	IAMConfiguration BucketAccess      `json:"iamConfiguration,omitzero"`
	Labels           map[string]string `json:"labels,omitempty"`
	Location         string            `json:"location,omitempty"`
	Name             string            `json:"name,omitempty"`
	ProjectNumber    uint64            `json:"projectNumber,omitempty,string"`
	SoftDeletePolicy *SoftDeletePolicy `json:"softDeletePolicy,omitempty"`
}

// BucketAccess says how rights to a bucket's objects can be given.
type BucketAccess struct {
	PublicAccessPrevention   string        `json:"publicAccessPrevention,omitempty"`
	UniformBucketLevelAccess UniformAccess `json:"uniformBucketLevelAccess,omitzero"`
}

// UniformAccess turns the objects' own ACLs off.
type UniformAccess struct {
	Enabled bool `json:"enabled,omitempty"`
}

// A SoftDeletePolicy says how long a deleted object is kept, and billed.
type SoftDeletePolicy struct {
	// RetentionDurationSeconds is sent even if it is 0, since Google's default is a week.
	RetentionDurationSeconds int64 `json:"retentionDurationSeconds,string"`
}

// An Object describes a value in a bucket.
type Object struct {
	ContentType string            `json:"contentType,omitempty"`
	CRC32C      string            `json:"crc32c,omitempty"`
	Generation  int64             `json:"generation,omitempty,string"`
	Metadata    map[string]string `json:"metadata,omitempty"`
	Name        string            `json:"name,omitempty"`
	Size        int64             `json:"size,omitempty,string"`
	Updated     string            `json:"updated,omitempty"`
}

// An ObjectPage is part of a listing.
type ObjectPage struct {
	Items         []Object `json:"items,omitempty"`
	NextPageToken string   `json:"nextPageToken,omitempty"`
	// Prefixes stand for the names that go on after the delimiter.
	Prefixes []string `json:"prefixes,omitempty"`
}

// An ObjectQuery picks a page of a listing.
type ObjectQuery struct {
	Prefix    string
	Delimiter string
	// StartOffset is the first name to list.
	StartOffset string
	PageToken   string
}

// A Composition joins objects into one.
type Composition struct {
	Destination   Object            `json:"destination"`
	SourceObjects []CompositionPart `json:"sourceObjects,omitempty"`
}

// A CompositionPart names one of them.
type CompositionPart struct {
	Name string `json:"name,omitempty"`
}

// A RewriteProgress says whether a copy is complete, or else how to go on with it.
type RewriteProgress struct {
	Done         bool   `json:"done,omitempty"`
	RewriteToken string `json:"rewriteToken,omitempty"`
}

// A Span picks the bytes of an object from Start up to End, or to the object's own end if that is 0.
type Span struct {
	// Generation is 0 for the latest.
	Generation int64
	Start, End int64
}

const storageHost = "https://storage.googleapis.com"

func bucketURL(parts ...string) string {
	return storageHost + "/storage/v1/" + joinParts(append([]string{"b"}, parts...)...)
}

// DownloadURL returns the address from which a GET reads an object.
func DownloadURL(bucket, name string) string { return bucketURL(bucket, "o", name) + "?alt=media" }

// GetBucket returns a bucket's settings.
func (c Client) GetBucket(ctx context.Context, name string) (*Bucket, error) {
	return fetch[Bucket](ctx, c, get(bucketURL(name)))
}

// CreateBucket makes a bucket in a project.
func (c Client) CreateBucket(ctx context.Context, project string, bucket *Bucket) error {
	return c.do(ctx, post(bucketURL(), bucket).with("project", project))
}

// ListBuckets returns those of a project's buckets whose names have a prefix.
func (c Client) ListBuckets(ctx context.Context, project, prefix string) ([]Bucket, error) {
	return list[Bucket](ctx, c, get(bucketURL()).with("project", project).with("prefix", prefix), "items")
}

// GetBucketPolicy returns the policy on a bucket.
func (c Client) GetBucketPolicy(ctx context.Context, name string) (*Policy, error) {
	return fetch[Policy](ctx, c, get(bucketURL(name, "iam")))
}

// TestBucketPermissions returns which of some permissions the caller has on a bucket.
func (c Client) TestBucketPermissions(ctx context.Context, name string, wanted []string) (*PermissionList, error) {
	test := get(bucketURL(name, "iam", "testPermissions"))
	for _, permission := range wanted {
		test = test.with("permissions", permission)
	}
	return fetch[PermissionList](ctx, c, test)
}

// GetObject describes an object.
func (c Client) GetObject(ctx context.Context, bucket, name string) (*Object, error) {
	return fetch[Object](ctx, c, get(bucketURL(bucket, "o", name)))
}

// DeleteObject deletes an object.
func (c Client) DeleteObject(ctx context.Context, bucket, name string) error {
	return c.do(ctx, remove(bucketURL(bucket, "o", name)))
}

// ListObjects returns one page of a listing. Its objects have only their names, sizes, times and generations.
func (c Client) ListObjects(ctx context.Context, bucket string, query ObjectQuery) (*ObjectPage, error) {
	listing := get(bucketURL(bucket, "o")).
		with("fields", "nextPageToken,prefixes,items(name,size,updated,generation)").
		with("prefix", query.Prefix).
		with("delimiter", query.Delimiter).
		with("startOffset", query.StartOffset).
		with("pageToken", query.PageToken)
	return fetch[ObjectPage](ctx, c, listing)
}

// ComposeObject makes an object from others in its bucket.
func (c Client) ComposeObject(ctx context.Context, bucket, name string, parts *Composition) error {
	return c.do(ctx, post(bucketURL(bucket, "o", name, "compose"), parts))
}

// RewriteObject takes one step in copying an object. token is empty at the first step.
func (c Client) RewriteObject(ctx context.Context, fromBucket, from, toBucket, to, token string) (*RewriteProgress, error) {
	rewrite := post(bucketURL(fromBucket, "o", from, "rewriteTo", "b", toBucket, "o", to), empty{})
	return fetch[RewriteProgress](ctx, c, rewrite.with("rewriteToken", token))
}

// Download starts to read an object. The caller closes the answer's body.
func (c Client) Download(ctx context.Context, bucket, name string, span Span) (*http.Response, error) {
	download := get(bucketURL(bucket, "o", name)).with("alt", "media")
	if span.Generation != 0 {
		download = download.with("generation", strconv.FormatInt(span.Generation, 10))
	}
	request, err := download.request(ctx)
	if err != nil {
		return nil, err
	}

	switch {
	case span.End > 0:
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-%d", span.Start, span.End-1))
	case span.Start > 0:
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", span.Start))
	}
	return c.send(request)
}
