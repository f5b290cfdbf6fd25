// Package google is the one way that sortie calls Google Cloud: credentials,
// retries and errors that say what to do.
package google

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/oauth2"
	googleauth "golang.org/x/oauth2/google"
	"google.golang.org/api/option"

	"github.com/sortie/sortie/internal/lib/problem"
)

// Scope lets a token do all that its account may.
const Scope = "https://www.googleapis.com/auth/cloud-platform"

// A Client makes calls. It looks for credentials when it first needs them.
type Client struct {
	HTTP *http.Client

	endpoint    *url.URL
	plain       http.RoundTripper
	reached     atomic.Bool
	credentials func() (credentials, error)
}

type credentials struct {
	oauth2.TokenSource
	// quotaProject is billed for the calls of a person, who belongs to no project.
	quotaProject string
	isFile       bool
}

// Connect returns a client with the credentials that these variables lead to.
// An endpoint, if given, takes every call in place of Google's own hosts.
func Connect(endpoint string, env map[string]string) *Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.DisableCompression, transport.MaxIdleConnsPerHost, transport.ResponseHeaderTimeout = true, 64, 2*time.Minute
	// One HTTP/2 connection would carry all the parts of a transfer, at the speed of one.
	transport.Protocols = new(http.Protocols)
	transport.Protocols.SetHTTP1(true)
	c := &Client{plain: transport, credentials: sync.OnceValues(func() (credentials, error) { return findCredentials(env) })}
	if endpoint != "" {
		c.endpoint, _ = url.Parse(endpoint) // the targets file has checked it
	}
	c.HTTP = &http.Client{Transport: retrying{authorizing{c}, &c.reached}}
	return c
}

// Open returns one of the generated API clients, given its NewService.
func Open[Service any](c *Client, newService func(context.Context, ...option.ClientOption) (*Service, error), options ...option.ClientOption) *Service {
	service, err := newService(context.Background(), append(options, option.WithHTTPClient(c.HTTP))...)
	if err != nil {
		panic(err) // given an HTTP client, it only validates the options
	}
	return service
}

func findCredentials(env map[string]string) (credentials, error) {
	quotaProject := env["GOOGLE_CLOUD_QUOTA_PROJECT"]
	if token := strings.TrimSpace(env["CLOUDSDK_AUTH_ACCESS_TOKEN"]); token != "" {
		return credentials{oauth2.StaticTokenSource(&oauth2.Token{AccessToken: token}), quotaProject, false}, nil
	}
	var file struct {
		Type         googleauth.CredentialsType `json:"type"`
		QuotaProject string                     `json:"quota_project_id"`
	}
	var found *googleauth.Credentials
	var err error
	if path := env["GOOGLE_APPLICATION_CREDENTIALS"]; path == "" {
		found, err = googleauth.FindDefaultCredentials(context.Background(), Scope)
	} else if data, readErr := os.ReadFile(path); cmp.Or(readErr, json.Unmarshal(data, &file)) != nil {
		err = cmp.Or(readErr, errors.New(path+" is not a credentials file"))
	} else {
		found, err = googleauth.CredentialsFromJSONWithType(context.Background(), data, file.Type, Scope)
	}
	if err != nil {
		return credentials{}, noCredentials(err)
	}
	_ = json.Unmarshal(found.JSON, &file) // a machine's own account has no file
	return credentials{found.TokenSource, cmp.Or(quotaProject, file.QuotaProject), found.JSON != nil}, nil
}

const logIn = "run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS to a key file, or CLOUDSDK_AUTH_ACCESS_TOKEN to a token"

func noCredentials(err error) error {
	return problem.Errorf(problem.NoCredentials, "found no Google credentials that work: %v", err).WithFix(logIn)
}

// Token returns an access token.
func (c *Client) Token() (string, error) {
	found, err := c.credentials()
	if err != nil {
		return "", err
	}
	token, err := found.Token()
	refusal, refused := errors.AsType[*oauth2.RetrieveError](err)
	if err != nil && (found.isFile || c.reached.Load()) && (!refused || refusal.Response.StatusCode >= 500) {
		return "", problem.Errorf(problem.CloudUnavailable, "cannot reach Google, to renew the credentials: %v", err).WithFix("check your network, and try again")
	}
	if err != nil {
		return "", noCredentials(err)
	}
	return token.AccessToken, nil
}

// Endpoint returns the address that takes every call, or "".
func (c *Client) Endpoint() string {
	if c.endpoint == nil {
		return ""
	}
	return c.endpoint.String()
}

// Readable undoes, in a request's JSON, the escapes that are only for embedding it in HTML.
func Readable(body []byte) string {
	return strings.NewReplacer(`\\`, `\\`, `\u0026`, "&", `\u003c`, "<", `\u003e`, ">").Replace(string(body))
}

// IsOwnHost reports whether a host is one of Google's APIs or registries.
func IsOwnHost(host string) bool {
	return host == "gcr.io" || strings.HasSuffix(host, ".gcr.io") || strings.HasSuffix(host, ".pkg.dev") || strings.HasSuffix(host, ".googleapis.com")
}

// URL returns where a call to an address of Google's goes.
func (c *Client) URL(address *url.URL) *url.URL {
	if c.endpoint == nil || !IsOwnHost(address.Host) {
		return address
	}
	moved, base := *address, strings.TrimRight(c.endpoint.Path, "/")
	moved.Scheme, moved.Host, moved.Path, moved.RawPath = c.endpoint.Scheme, c.endpoint.Host, base+address.Path, base+address.EscapedPath()
	return &moved
}

// Routed returns a transport that honours the endpoint and adds nothing, for a
// library that has its own way to log in and to retry.
func (c *Client) Routed() http.RoundTripper { return routing{c} }

type routing struct{ *Client }

func (t routing) RoundTrip(request *http.Request) (*http.Response, error) {
	routed := request.Clone(request.Context())
	routed.URL, routed.Host = t.URL(request.URL), ""
	response, err := t.plain.RoundTrip(routed)
	if err == nil {
		response.Request = request
	}
	return response, err
}

type authorizing struct{ *Client }

func (t authorizing) RoundTrip(request *http.Request) (*http.Response, error) {
	token, err := t.Token()
	if err != nil {
		if request.Body != nil {
			_ = request.Body.Close() // nothing was sent
		}
		return nil, err
	}
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+token)
	if found, _ := t.credentials(); found.quotaProject != "" {
		request.Header.Set("X-Goog-User-Project", found.quotaProject)
	}
	return routing(t).RoundTrip(request)
}
