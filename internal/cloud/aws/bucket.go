package aws

import (
	"context"
	"errors"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/aws/smithy-go/encoding/httpbinding"
)

// Scheme starts the address of a bucket.
const Scheme = "s3://"

// A Bucket reads and writes objects by their own names. Its errors say what to do.
type Bucket struct {
	Name   string
	client *Client
	// isAnonymous is set if its calls are not signed.
	isAnonymous bool
	// learned is the route that the server has asked for, if it has refused the first.
	learned atomic.Pointer[route]

	mu sync.Mutex
	// software is what the server last called itself.
	software string
}

// Bucket returns a bucket by its name. It makes no call yet.
func (c *Client) Bucket(name string) *Bucket { return &Bucket{Name: name, client: c} }

// MaybePublicBucket is Bucket for data that is only read. If no credentials are set up, it tries without any.
func (c *Client) MaybePublicBucket(ctx context.Context, name string) *Bucket {
	return &Bucket{Name: name, client: c, isAnonymous: errors.Is(c.LogIn(ctx), errNoCredentials)}
}

// Address returns an object's s3:// address.
func (b *Bucket) Address(name string) string { return Scheme + b.Name + "/" + name }

// Server names the server for users, with its software if it has told that.
func (b *Bucket) Server() string {
	found, err := b.client.settings()
	if err != nil || found.endpoint == nil {
		return "Amazon S3"
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	if b.software == "" {
		return found.endpoint.Host
	}
	return found.endpoint.Host + " (" + b.software + ")"
}

func (b *Bucket) setSoftware(name string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.software = name
}

// A route is how a bucket's calls are addressed and signed.
type route struct {
	region string
	// isInHost is set if the bucket's name starts the host's, and not the path.
	isInHost bool
}

func (b *Bucket) routeWith(s *settings) route {
	if learned := b.learned.Load(); learned != nil {
		return *learned
	}
	// Amazon's certificates cover no name with a dot in it. Most other servers have no name for each bucket.
	return route{region: s.region, isInHost: s.endpoint == nil && !strings.ContainsAny(b.Name, "._")}
}

// reroute heeds a refusal that names another route than the one that was used, and reports whether it does.
func (b *Bucket) reroute(used route, refusal *Error) bool {
	next := used
	if regionForm().MatchString(refusal.Region) {
		next.region = refusal.Region
	}
	if refusal.Code == "PathStyleRequestNotAllowed" {
		next.isInHost = true
	}
	if next == used {
		return false
	}
	b.learned.Store(&next)
	return true
}

// url returns where an object is, or for "" the bucket itself.
func (b *Bucket) url(s *settings, via route, name string) *url.URL {
	address := url.URL{Scheme: "https", Host: "s3." + via.region + ".amazonaws.com"}
	switch {
	case s.endpoint != nil:
		address = *s.endpoint
	case strings.HasPrefix(via.region, "cn-"):
		address.Host += ".cn"
	}

	if via.isInHost {
		address.Host = b.Name + "." + address.Host
	} else {
		address.Path += "/" + b.Name
	}
	if name != "" || via.isInHost {
		address.Path += "/" + name
	}
	// A signature covers the path as Amazon escapes it, which is more than Go would.
	const escapeSlashes = false
	address.RawPath = httpbinding.EscapePath(address.Path, escapeSlashes)
	return &address
}
