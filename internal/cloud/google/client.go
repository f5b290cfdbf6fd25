// Package google is the one way that sortie calls Google Cloud: credentials,
// retries and errors that say what to do. Package api has the calls themselves.
package google

import (
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sortie/sortie/internal/cloud/google/api"
)

// A Client makes calls. It looks for credentials when it first needs them.
//
// A call passes through four transports: retrying, authorizing, routing and tracing.
type Client struct {
	API api.Client

	endpoint    *url.URL
	network     http.RoundTripper
	credentials func() (*credentials, error)
	// reached is set once Google has answered, after which a network that fails is likely to come back.
	reached atomic.Bool
}

// Connect returns a client with the credentials that these variables lead to.
// An endpoint, if given, takes every call in place of Google's own hosts.
func Connect(endpoint string, env map[string]string) *Client {
	network := http.DefaultTransport.(*http.Transport).Clone()
	network.DisableCompression = true
	network.MaxIdleConnsPerHost = 64
	network.ResponseHeaderTimeout = 2 * time.Minute
	// One HTTP/2 connection would carry all the parts of a transfer, at the speed of one.
	network.Protocols = new(http.Protocols)
	network.Protocols.SetHTTP1(true)
	return ConnectThrough(network, endpoint, env)
}

// ConnectThrough is Connect with another way to the network.
func ConnectThrough(network http.RoundTripper, endpoint string, env map[string]string) *Client {
	c := &Client{network: tracing{network}}
	c.credentials = sync.OnceValues(func() (*credentials, error) { return findCredentials(env) })
	if endpoint != "" {
		c.endpoint, _ = url.Parse(endpoint) // The targets file has checked it.
	}
	c.API.HTTP = &http.Client{Transport: retrying{next: authorizing{c}, reached: &c.reached}}
	return c
}

// Endpoint returns the address that takes every call, or "".
func (c *Client) Endpoint() string {
	if c.endpoint == nil {
		return ""
	}
	return c.endpoint.String()
}

// IsOwnHost reports whether a host is one of Google's APIs or registries.
func IsOwnHost(host string) bool {
	return host == "gcr.io" ||
		strings.HasSuffix(host, ".gcr.io") ||
		strings.HasSuffix(host, ".pkg.dev") ||
		strings.HasSuffix(host, ".googleapis.com")
}

// URL returns where a call to an address of Google's goes.
func (c *Client) URL(address *url.URL) *url.URL {
	if c.endpoint == nil || !IsOwnHost(address.Host) {
		return address
	}
	base := strings.TrimRight(c.endpoint.Path, "/")
	moved := *address
	moved.Scheme = c.endpoint.Scheme
	moved.Host = c.endpoint.Host
	moved.Path = base + address.Path
	moved.RawPath = base + address.EscapedPath()
	return &moved
}

// Routed returns a transport that honours the endpoint and adds nothing, for a
// library that has its own way to log in and to retry.
func (c *Client) Routed() http.RoundTripper { return routing{c} }

// routing sends a call to the endpoint, if there is one.
type routing struct{ *Client }

func (t routing) RoundTrip(request *http.Request) (*http.Response, error) {
	routed := request.Clone(request.Context())
	routed.URL = t.URL(request.URL)
	routed.Host = ""
	response, err := t.network.RoundTrip(routed)
	if err != nil {
		return nil, err
	}
	response.Request = request
	return response, nil
}

// authorizing adds the credentials to a call.
type authorizing struct{ *Client }

func (t authorizing) RoundTrip(request *http.Request) (*http.Response, error) {
	token, err := t.Token()
	if err != nil {
		if request.Body != nil {
			_ = request.Body.Close() // Nothing was sent.
		}
		return nil, err
	}

	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+token)
	found, _ := t.credentials() // They have just given a token.
	if found.quotaProject != "" {
		request.Header.Set("X-Goog-User-Project", found.quotaProject)
	}
	return routing(t).RoundTrip(request)
}
