package kubernetes

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/trace"
)

const (
	callTimeout = 30 * time.Second
	callTries   = 4
)

// An api calls one namespace of a cluster. Every call that sortie makes may be repeated, since
// all that it creates has a name that follows from the run.
type api struct {
	namespace string
	// connect reads the kubeconfig at its first call.
	connect func() (*connection, error)
	// clockAhead is how far the server's clock is ahead of this machine's, as a time.Duration.
	clockAhead atomic.Int64
}

type connection struct {
	server string
	client *http.Client
	login  *login
}

func newAPI(s settings) *api {
	return &api{namespace: s.Namespace, connect: sync.OnceValues(func() (*connection, error) { return connect(s) })}
}

func connect(s settings) (*connection, error) {
	chosen, err := loadContext(s.Kubeconfig, s.Context)
	if err != nil {
		return nil, err
	}
	// The other cluster would find a run's Job absent, and the run would pass for lost.
	if chosen.identity() != s.Cluster {
		return nil, problem.Errorf(problem.WrongHost, "the context %s now leads to another cluster than it did", chosen.name).
			WithFix("restore the kubeconfig with which the run was submitted")
	}

	user := &login{context: chosen}
	transport, err := chosen.transport(user)
	if err != nil {
		return nil, err
	}
	server := strings.TrimRight(chosen.cluster.Server, "/")
	if !strings.Contains(server, "://") {
		server = "https://" + server
	}
	return &connection{server: server, client: &http.Client{Transport: transport}, login: user}, nil
}

// now returns the time by the clock that stamps the cluster's objects.
func (a *api) now() time.Time { return time.Now().Add(time.Duration(a.clockAhead.Load())) }

// A resource is a kind of object, as the API's addresses name it.
type resource struct {
	group, version, name string
	isClusterWide        bool
}

var (
	jobs        = resource{group: "batch", version: "v1", name: "jobs"}
	pods        = resource{version: "v1", name: "pods"}
	secrets     = resource{version: "v1", name: "secrets"}
	services    = resource{version: "v1", name: "services"}
	events      = resource{version: "v1", name: "events"}
	claims      = resource{version: "v1", name: "persistentvolumeclaims"}
	quotas      = resource{version: "v1", name: "resourcequotas"}
	nodes       = resource{version: "v1", name: "nodes", isClusterWide: true}
	selfReviews = resource{group: "authorization.k8s.io", version: "v1", name: "selfsubjectaccessreviews", isClusterWide: true}
)

// path returns the address of all objects of a resource, or of one by its name.
func (a *api) path(r resource, name ...string) string {
	parts := []string{"/apis", r.group, r.version}
	if r.group == "" {
		parts = []string{"/api", r.version}
	}
	if !r.isClusterWide {
		parts = append(parts, "namespaces", a.namespace)
	}
	parts = append(parts, r.name)
	for _, part := range name {
		parts = append(parts, url.PathEscape(part))
	}
	return strings.Join(parts, "/")
}

func get[T any](ctx context.Context, a *api, r resource, name string) (T, error) {
	var found T
	err := a.call(ctx, request{method: http.MethodGet, path: a.path(r, name)}, &found)
	return found, err
}

// list returns the objects that a query picks.
func list[T any](ctx context.Context, a *api, r resource, query url.Values) ([]T, error) {
	var found struct{ Items []T }
	err := a.call(ctx, request{method: http.MethodGet, path: a.path(r), query: query}, &found)
	return found.Items, err
}

const kueueGroup = "kueue.x-k8s.io"

// listKueue is list for one of Kueue's resources, in whichever version the cluster serves.
func listKueue[T any](ctx context.Context, a *api, name string, query url.Values) (found []T, err error) {
	for _, version := range []string{"v1beta2", "v1beta1"} {
		found, err = list[T](ctx, a, resource{group: kueueGroup, version: version, name: name}, query)
		if !hasCode(err, http.StatusNotFound) {
			break
		}
	}
	return found, err
}

func labelled(selector string) url.Values { return url.Values{"labelSelector": {selector}} }

// create makes an object, and decodes the result into out, unless that is nil.
func (a *api) create(ctx context.Context, r resource, body, out any) error {
	return a.call(ctx, request{method: http.MethodPost, path: a.path(r), body: body}, out)
}

// rehearse has the server judge an object as if it were being made. A misspelt field is an error.
func (a *api) rehearse(ctx context.Context, r resource, body any) error {
	query := url.Values{"dryRun": {"All"}, "fieldValidation": {"Strict"}}
	return a.call(ctx, request{method: http.MethodPost, path: a.path(r), query: query, body: body}, nil)
}

// patch changes the fields of an object that changes has. A nil removes one.
func (a *api) patch(ctx context.Context, r resource, name string, changes object) error {
	return a.call(ctx, request{method: http.MethodPatch, path: a.path(r, name), body: changes}, nil)
}

// remove deletes an object, if it is there, and with it all that it owns.
func (a *api) remove(ctx context.Context, r resource, name string) error {
	return a.removeWith(ctx, r, name, object{"propagationPolicy": "Background"})
}

func (a *api) removeWith(ctx context.Context, r resource, name string, options object) error {
	err := a.call(ctx, request{method: http.MethodDelete, path: a.path(r, name), body: options}, nil)
	if hasCode(err, http.StatusNotFound) {
		return nil
	}
	return err
}

type request struct {
	method, path string
	query        url.Values
	body         any
}

// call makes a request, and repeats it a few times while it gets no answer that says what became of it.
func (a *api) call(ctx context.Context, r request, out any) error {
	conn, err := a.connect()
	if err != nil {
		return err
	}
	pause := backoff.Backoff{Min: 100 * time.Millisecond, Max: 2 * time.Second}
	for try := 1; ; try++ {
		err = a.callOnce(ctx, conn, r, out)
		mayHaveExpired := try == 1 && hasCode(err, http.StatusUnauthorized)
		if try == callTries || !isUnanswered(err) && !mayHaveExpired {
			return err
		}
		if err := pause.Wait(ctx); err != nil {
			return err
		}
	}
}

func (a *api) callOnce(ctx context.Context, conn *connection, r request, out any) (err error) {
	user, err := conn.login.credential(ctx)
	if err != nil {
		return err
	}
	bounded, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	sent, err := conn.newRequest(bounded, r, user)
	if err != nil {
		return err
	}

	call := trace.Begin(trace.Scheduler, r.method+" "+r.path)
	defer func() { call.End(err) }()
	response, err := conn.client.Do(sent)
	if err != nil {
		return conn.unreachable(ctx, err)
	}
	defer response.Body.Close()
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		a.clockAhead.Store(int64(time.Until(date)))
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		return conn.refusalOf(response, user)
	}

	data, err := io.ReadAll(response.Body)
	if err != nil {
		return conn.unreachable(ctx, err)
	}
	if out != nil && json.Unmarshal(data, out) != nil {
		return problem.Errorf(problem.BadTarget, "%s does not answer as Kubernetes does", conn.server).
			WithFix("check the server in the kubeconfig, and whether your network wants you to sign in")
	}
	return nil
}

func (c *connection) newRequest(ctx context.Context, r request, user *credential) (*http.Request, error) {
	var body []byte
	if r.body != nil {
		body, _ = json.Marshal(r.body) // It is plain data.
	}
	sent, err := http.NewRequestWithContext(ctx, r.method, c.server+r.path, bytes.NewReader(body))
	if err != nil {
		return nil, badKubeconfig(err)
	}

	sent.URL.RawQuery = r.query.Encode()
	sent.Header = c.login.header(user)
	sent.Header.Set("Accept", "application/json")
	sent.Header.Set("Content-Type", "application/json")
	if r.method == http.MethodPatch {
		sent.Header.Set("Content-Type", "application/merge-patch+json")
	}
	return sent, nil
}

// unreachable explains a call that got no answer.
func (c *connection) unreachable(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return problem.Errorf(problem.HostKey, "the kubeconfig does not vouch for %s: %w", c.server, err).
			WithFix("get a new kubeconfig from the cluster's owner")
	}
	// The cause is not wrapped. It may be io.EOF, which a reader would take for the end of a whole answer.
	return problem.Errorf(problem.HostUnreachable, "cannot reach the cluster at %s: %s", c.server, err.Error()).
		WithFix("check your network, any VPN, and the server in the kubeconfig")
}

// A refusal is the server's answer to a call that has failed.
type refusal struct {
	code    int
	message string
}

func (r refusal) Error() string { return r.message }

func hasCode(err error, code int) bool {
	refused, ok := errors.AsType[refusal](err)
	return ok && refused.code == code
}

// isUnanswered reports whether a call may or may not have taken effect, and may work if it is repeated.
func isUnanswered(err error) bool {
	return problem.Has(err, problem.HostUnreachable) || problem.Has(err, problem.CloudUnavailable)
}

// refusalOf turns an answer that is a failure into a problem.
func (c *connection) refusalOf(response *http.Response, user *credential) error {
	var status struct{ Message string }
	data, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10)) // The code says enough without it.
	if json.Unmarshal(data, &status) != nil || status.Message == "" {
		status.Message = fmt.Sprintf("%s %.200s", response.Status, bytes.TrimSpace(data))
	}
	refused := refusal{code: response.StatusCode, message: text.Printable(strings.Join(strings.Fields(status.Message), " "))}

	switch {
	case refused.code == http.StatusUnauthorized:
		c.login.forget(user)
		return problem.Errorf(problem.NoCredentials, "the cluster does not accept your credentials (%w)", refused).
			WithFix("log in again, or get a new kubeconfig")
	case refused.code == http.StatusTooManyRequests || refused.code >= http.StatusInternalServerError:
		return problem.Errorf(problem.CloudUnavailable, "the cluster is in trouble: %w", refused).
			WithFix("try again in a while")
	case isDenial(refused):
		return problem.Errorf(problem.CloudPermissionDenied, "%w", refused).WithFix(askForRole)
	}
	return problem.Errorf(problem.CloudRequestInvalid, "the cluster refuses: %w", refused).
		WithFix("change the job, or the target's `pod`, as that says")
}

const askForRole = "ask the cluster's owner for the role `edit` in the namespace, or name another namespace"

// isDenial tells a right that the user lacks from an object that admission refuses, which has the same code.
func isDenial(r refusal) bool {
	return r.code == http.StatusForbidden && strings.Contains(r.message, " cannot ") && strings.Contains(r.message, "User ")
}
