//go:build linux

package fakegoogle

import (
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/registry"

	"github.com/sortie/sortie/test/fakegoogle/discovery"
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

	t          testing.TB
	isInMemory bool
	methods    []*discovery.Method
	storage    objectStore
	registry   http.Handler
	network    *network
	tasks      sync.WaitGroup
	closing    chan struct{}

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
	// OnBoot, if set, stands in for what a machine of a cloud in memory would run. It gets the host's name.
	OnBoot func(name string)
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
	server := httptest.NewUnstartedServer(nil)
	address := "http://" + server.Listener.Addr().String()
	c := newCloud(t, address, newServedStore(t, address))
	c.registry = registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	c.network = &network{disks: t.TempDir()}
	c.Shared = testenv.Dir(t, nil)
	testenv.Must(t, os.Chmod(c.Shared, 0o777))

	server.Config.Handler = c
	server.Start()
	t.Cleanup(func() {
		c.close()
		server.Close()
		c.network.close()
	})
	return c
}

func newCloud(t testing.TB, address string, storage objectStore) *Cloud {
	c := &Cloud{
		URL:      address,
		t:        t,
		storage:  storage,
		closing:  make(chan struct{}),
		Settings: Settings{Denied: map[string][]string{}, Quotas: map[string]int{}, GPUs: 2, TPUs: 8},
		foreign:  map[string]bool{},
		things:   map[string]object{},
		grants:   firstGrants(),
		images:   map[string]*pushedImage{},
		machines: map[string]*machine{},
	}
	documented := discovery.Methods(t)
	for _, id := range slices.Sorted(maps.Keys(handlers)) { // The order is fixed, should two routes match.
		if documented[id] == nil {
			t.Fatalf("Google's documents have no method %s", id)
		}
		c.methods = append(c.methods, documented[id])
	}
	return c
}

// close ends every machine and job, and waits until they are gone.
func (c *Cloud) close() {
	c.locked(func() { close(c.closing) })
	c.tasks.Wait()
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
			value = nil
			if i < len(list) {
				value = list[i]
			}
		} else {
			fields, _ := value.(object)
			value = fields[key]
		}
	}
	found, _ := value.(T)
	return found
}

// clock returns Google's time. The caller holds the lock.
func (c *Cloud) clock() time.Time { return time.Now().Add(c.Ahead).UTC() }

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
