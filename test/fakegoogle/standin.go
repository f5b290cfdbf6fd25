//go:build linux

package fakegoogle

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fsouza/fake-gcs-server/fakestorage"
	"github.com/google/go-containerregistry/pkg/registry"

	"github.com/sortie/sortie/test/testenv"
)

// The one project, and the tokens of those who may call it.
const (
	Project = "lab"
	Number  = "123456789"
	Region  = "us-central1"
	Zone    = Region + "-b"
	User    = "token-of-the-user"
	Account = "token-of-the-default-account"
)

// A Cloud is one project. Its methods are safe for concurrent use.
type Cloud struct {
	URL string
	// Shared is a folder that the test and every machine see at the same path.
	Shared string

	t        testing.TB
	storage  *fakestorage.Server
	registry http.Handler
	network  *network
	tasks    sync.WaitGroup
	closing  chan struct{}

	mu sync.Mutex
	Settings
	calls    []string
	serial   int
	foreign  map[string]bool
	things   map[string]object // secrets, repositories, builds and operations, by name
	grants   []*grant
	images   map[string]*pushedImage
	jobs     []*job
	machines map[string]*machine
}

// Settings are what a test may change.
type Settings struct {
	// Denied holds, by token, the permissions that a caller lacks whatever its roles, as under a deny policy.
	Denied map[string][]string
	// Disabled lists APIs, by host.
	Disabled []string
	// Quotas holds limits, by metric.
	Quotas map[string]int
	// GPUs and TPUs are how many there is capacity for.
	GPUs, TPUs int
	// NoFuse leaves /gcs out, NoShell fails every container, and Unlisted keeps new jobs out of listings.
	NoFuse, NoShell, Unlisted bool
	// Provisioning holds TPUs in the state in which a delete is accepted, and then fails.
	Provisioning bool
	// NoRoute keeps every machine from Google's APIs, as a firewall would. PrivateAccess gives the subnets Private Google Access.
	NoRoute, PrivateAccess bool
	// Ahead is how far Google's clock has been moved on.
	Ahead time.Duration
	// OnlyGlobalBuilds refuses builds in a region, and SlowBuilds keeps each at work until it is cancelled.
	OnlyGlobalBuilds, SlowBuilds bool
	// Intercept, if set, may spoil a call, which it knows by its method's id. It is not called concurrently.
	Intercept func(id, caller string) Fault
}

// A Fault is an HTTP status to answer with in place of doing the work, or one of these.
type Fault int

// The other faults.
const (
	NoFault Fault = iota
	// LoseReply does the work and drops the connection.
	LoseReply
	// Hang does the work and never answers.
	Hang
)

// Start starts a cloud that lasts as long as the test.
func Start(t testing.TB) *Cloud {
	_, err := methods()
	testenv.Must(t, err)
	c := &Cloud{
		t: t, Shared: testenv.Dir(t, nil), closing: make(chan struct{}), registry: registry.New(registry.Logger(log.New(io.Discard, "", 0))),
		foreign: map[string]bool{}, things: map[string]object{}, machines: map[string]*machine{}, grants: firstGrants(), images: map[string]*pushedImage{},
		Settings: Settings{Denied: map[string][]string{}, Quotas: map[string]int{}, GPUs: 2, TPUs: 8},
	}
	testenv.Must(t, os.Chmod(c.Shared, 0o777))
	server := httptest.NewUnstartedServer(c)
	c.URL, c.network = "http://"+server.Listener.Addr().String(), &network{disks: t.TempDir()}
	c.storage, err = fakestorage.NewServerWithOptions(fakestorage.Options{NoListener: true, ExternalURL: c.URL, Scheme: "http"})
	testenv.Must(t, err)
	server.Start()
	t.Cleanup(func() {
		c.Set(func(*Settings) { close(c.closing) })
		c.tasks.Wait()
		server.Close()
		c.network.close()
	})
	return c
}

// Credentials returns the user's variables for Google.
func Credentials() map[string]string {
	return map[string]string{"CLOUDSDK_AUTH_ACCESS_TOKEN": User, "GOOGLE_CLOUD_QUOTA_PROJECT": Project}
}

// Set changes the settings.
func (c *Cloud) Set(change func(*Settings)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.Settings)
}

// Calls returns the ids of the methods that have been called, in order.
func (c *Cloud) Calls() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.calls)
}

// Exist lists what is billed for existing: VMs, queued resources, jobs and builds that have not ended, and secrets.
func (c *Cloud) Exist() (names []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name := range c.machines {
		names = append(names, name)
	}
	for _, j := range c.jobs {
		if j.body["endTime"] == nil {
			names = append(names, "job "+j.id)
		}
	}
	for name, thing := range c.things {
		if strings.Contains(name, "/secrets/") || thing["status"] == "WORKING" {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

type object = map[string]any

// dig returns what lies in JSON at a path such as "a.0.b", or the zero value.
func dig[T any](value any, path string) T {
	for key := range strings.SplitSeq(path, ".") {
		if list, ok := value.([]any); ok {
			i, _ := strconv.Atoi(key)
			value = append(list[min(i, len(list)):len(list):len(list)], nil)[0]
		} else {
			fields, _ := value.(object)
			value = fields[key]
		}
	}
	found, _ := value.(T)
	return found
}

// A call is a request, as a handler sees it.
type call struct {
	caller, path, quotaProject string
	// args are the parts of the path that vary.
	args  []string
	query url.Values
	body  object
}

func (r call) last() string { return r.args[len(r.args)-1] }

// A refusal is an answer that is an error.
type refusal struct {
	code    int
	message string
	// reason and consumer go into its details.
	reason, consumer string
}

func refuse(code int, format string, args ...any) refusal {
	return refusal{code: code, message: fmt.Sprintf(format, args...)}
}

// A handler answers with JSON, a refusal, or nil to leave the call to fake-gcs-server. It runs with the lock held.
type handler struct {
	permission string
	serve      func(*Cloud, call) any
}

var handlers = map[string]handler{}

func (c *Cloud) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	served, _ := methods()
	at := slices.IndexFunc(served, func(m *method) bool { return m.HTTPMethod == r.Method && m.route.MatchString(r.URL.EscapedPath()) })
	switch _, password, _ := r.BasicAuth(); {
	case r.URL.Query().Has("upload_id"): // the next chunk of a resumable upload
		c.serve(w, r, served[slices.IndexFunc(served, func(m *method) bool { return m.ID == "storage.objects.insert" })])
	case at >= 0:
		c.serve(w, r, served[at])
	case strings.HasPrefix(r.URL.Path, "/v2/") && password == User:
		c.serveRegistry(w, r)
	case strings.HasPrefix(r.URL.Path, "/v2/"):
		w.Header().Set("WWW-Authenticate", `Basic realm="registry"`)
		w.WriteHeader(http.StatusUnauthorized)
	default:
		c.t.Errorf("Google has no %s %s", r.Method, r.URL)
		w.WriteHeader(http.StatusNotImplemented)
	}
}

func (c *Cloud) serve(w http.ResponseWriter, r *http.Request, m *method) {
	request := call{caller: strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), path: r.URL.Path, query: r.URL.Query()}
	request.quotaProject = r.Header.Get("X-Goog-User-Project")
	if match := m.route.FindStringSubmatch(r.URL.EscapedPath()); match != nil {
		request.args = match[1:]
	}
	data, err := io.ReadAll(r.Body)
	if r.Body = io.NopCloser(bytes.NewReader(data)); err != nil {
		return
	}
	if !strings.HasPrefix(r.URL.Path, "/upload/") {
		_ = json.Unmarshal(data, &request.body) // most calls have none
	}
	if wrong := m.violations(request.query, request.body); wrong != nil && !request.query.Has("upload_id") {
		c.t.Errorf("%s: %s", m.ID, strings.Join(wrong, "; "))
	}

	c.mu.Lock()
	c.calls = append(c.calls, m.ID)
	fault := NoFault
	if c.Intercept != nil {
		fault = c.Intercept(m.ID, request.caller)
	}
	answer := c.answer(m, request, fault)
	w.Header().Set("Date", c.clock().Format(http.TimeFormat))
	if no, ok := answer.(refusal); ok {
		details := object{"reason": no.reason, "metadata": object{"service": m.service(), "consumer": "projects/" + cmp.Or(no.consumer, Number)}}
		answer = object{"error": object{"code": no.code, "message": no.message, "details": []any{details}}}
		w.WriteHeader(no.code)
	}
	encoded, _ := json.Marshal(answer)
	c.mu.Unlock()

	if fault == LoseReply || fault == Hang {
		w = httptest.NewRecorder()
	}
	if answer == nil {
		c.storage.HTTPHandler().ServeHTTP(w, r)
	} else {
		_, _ = w.Write(encoded) // the caller may have gone
	}
	switch fault {
	case Hang:
		<-r.Context().Done()
	case LoseReply:
		panic(http.ErrAbortHandler)
	}
}

// clock returns Google's time. The caller holds the lock.
func (c *Cloud) clock() time.Time { return time.Now().Add(c.Ahead).UTC() }

func (c *Cloud) answer(m *method, r call, fault Fault) any {
	ofConsumer, isRefused := c.checkConsumer(m.service(), r)
	switch h := handlers[m.ID]; {
	case fault > Hang:
		return refuse(int(fault), "%s", http.StatusText(int(fault)))
	case !slices.Contains(slices.Collect(maps.Values(tokens)), r.caller):
		return refuse(http.StatusUnauthorized, "Request had invalid authentication credentials.")
	case isRefused:
		return ofConsumer
	case !c.mayCall(r, h.permission):
		return refuse(http.StatusForbidden, "Permission '%s' denied on resource", h.permission)
	case strings.HasPrefix(m.ID, "storage.") && len(r.args) > 0 && c.foreign[r.args[0]]:
		return refuse(http.StatusForbidden, "You do not have %s access to the Google Cloud Storage bucket.", h.permission)
	case h.serve != nil:
		return h.serve(c, r)
	}
	return nil
}

// page gives two items at a time, so that every caller must follow the token.
func page(r call, key string, items []any) object {
	from, _ := strconv.Atoi(r.query.Get("pageToken"))
	answer := object{key: items[min(from, len(items)):min(from+2, len(items))]}
	if from+2 < len(items) {
		answer["nextPageToken"] = strconv.Itoa(from + 2)
	}
	return answer
}

// hasLabel applies a filter of the form labels.KEY="VALUE" OR ...
func hasLabel(filter string, labels object) bool {
	return filter == "" || slices.ContainsFunc(strings.Split(filter, " OR "), func(term string) bool {
		key, value, _ := strings.Cut(strings.TrimPrefix(term, "labels."), "=")
		return labels[key] == strings.Trim(value, `"`)
	})
}

// later runs a task without the lock, unless the test is over. The caller holds the lock.
func (c *Cloud) later(task func()) {
	select {
	case <-c.closing:
	default:
		c.tasks.Go(task)
	}
}

func (c *Cloud) locked(act func()) { c.Set(func(*Settings) { act() }) }
