package google

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"

	"golang.org/x/oauth2"
	googleauth "golang.org/x/oauth2/google"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/trace"
)

// Scope lets a token do all that its account may.
const Scope = "https://www.googleapis.com/auth/cloud-platform"

// The fixes that more than one problem has.
const (
	logIn = "run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS to a key file, " +
		"or CLOUDSDK_AUTH_ACCESS_TOKEN to a token"
	checkNetwork = "check your network, and try again"
)

// The places that credentials come from, as --debug names them.
const (
	fromVariable = "CLOUDSDK_AUTH_ACCESS_TOKEN"
	fromFile     = "file"
	fromMachine  = "metadata server"
)

type credentials struct {
	tokens oauth2.TokenSource
	origin string
	// quotaProject is billed for the calls of a person, who belongs to no project.
	quotaProject string
	// latest is the token that was last given out.
	latest atomic.Value
}

// A credentialsFile is the part of such a file that is no secret.
type credentialsFile struct {
	Type         googleauth.CredentialsType `json:"type"`
	QuotaProject string                     `json:"quota_project_id"`
}

func findCredentials(env map[string]string) (*credentials, error) {
	call := trace.Begin(trace.Cloud, "find credentials")
	quotaProject := env["GOOGLE_CLOUD_QUOTA_PROJECT"]
	if token := strings.TrimSpace(env[fromVariable]); token != "" {
		call.End(nil, "from", fromVariable, "quota_project", quotaProject)
		tokens := oauth2.StaticTokenSource(&oauth2.Token{AccessToken: token})
		return &credentials{tokens: tokens, origin: fromVariable, quotaProject: quotaProject}, nil
	}

	loaded, err := loadCredentials(env["GOOGLE_APPLICATION_CREDENTIALS"])
	if err != nil {
		call.End(err)
		return nil, noCredentials(err)
	}
	found := &credentials{tokens: loaded.TokenSource, origin: fromMachine}
	var file credentialsFile
	if loaded.JSON != nil {
		found.origin = fromFile
		_ = json.Unmarshal(loaded.JSON, &file) // The library has read it already.
	}
	found.quotaProject = cmp.Or(quotaProject, file.QuotaProject)
	call.End(nil, "from", found.origin, "type", file.Type, "quota_project", found.quotaProject)
	return found, nil
}

// loadCredentials reads a file. With no path it looks for gcloud's, and then for the machine's own account.
func loadCredentials(path string) (*googleauth.Credentials, error) {
	// The library fetches tokens with the client that it finds in this context.
	client := &http.Client{Transport: tracing{http.DefaultTransport}}
	ctx := context.WithValue(context.Background(), oauth2.HTTPClient, client)
	if path == "" {
		return googleauth.FindDefaultCredentials(ctx, Scope)
	}

	data, err := os.ReadFile(path)
	if err != nil {
		// The path is left out, since people put the key itself in its place.
		return nil, fmt.Errorf("cannot read the file that GOOGLE_APPLICATION_CREDENTIALS names: %w", errors.Unwrap(err))
	}
	var file credentialsFile
	if json.Unmarshal(data, &file) != nil { // Its error could quote the file.
		return nil, errors.New(path + " is not a credentials file")
	}
	return googleauth.CredentialsFromJSONWithType(ctx, data, file.Type, Scope)
}

// noCredentials does not wrap its cause. A key file that is missing would pass for a missing object in the bucket.
func noCredentials(err error) error {
	return problem.Errorf(problem.NoCredentials, "found no Google credentials that work: %s", err.Error()).WithFix(logIn)
}

// token returns an access token, which the library renews when it must.
func (c *credentials) token() (string, error) {
	// The library asks the metadata server with a client of its own, which cannot be traced.
	// So a token that is new stands for that call.
	var call trace.Call
	if c.origin == fromMachine {
		call = trace.Begin(trace.Cloud, "get token", "from", c.origin)
	}

	token, err := c.tokens.Token()
	if err != nil {
		call.End(err)
		return "", err
	}
	if c.latest.Swap(token.AccessToken) != token.AccessToken {
		call.End(nil)
	}
	return token.AccessToken, nil
}

// Token returns an access token.
func (c *Client) Token() (string, error) {
	found, err := c.credentials()
	if err != nil {
		return "", err
	}
	token, err := found.token()
	if err == nil {
		return token, nil
	}

	refusal, isAnswer := errors.AsType[*oauth2.RetrieveError](err)
	isRefused := isAnswer && refusal.Response.StatusCode < http.StatusInternalServerError
	// A metadata server that has never given a token is most likely not there at all.
	shouldWork := found.origin == fromFile || c.reached.Load()
	if isRefused || !shouldWork {
		return "", noCredentials(err)
	}
	return "", problem.Errorf(problem.CloudUnavailable, "cannot reach Google, to renew the credentials: %s", err.Error()).
		WithFix(checkNetwork)
}

// Login returns the client's own account for one of Google's image registries. It has none for any other.
func (c *Client) Login(registry string) (user, password string, ok bool) {
	if !IsOwnHost(registry) {
		return "", "", false
	}
	token, err := c.Token()
	return "oauth2accesstoken", token, err == nil
}
