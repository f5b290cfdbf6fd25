//go:build linux

package kubernetes_test

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/backend/backendtest"
	"github.com/sortie/sortie/internal/backend/kubernetes"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/yamlfile"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/mem"
	"github.com/sortie/sortie/test/testenv"
)

func TestMain(m *testing.M) { backendtest.Main(m) }

type object = map[string]any

const runID = "1t6qtcwern5m"

var key = run.Key{Run: runID}

// A server keeps objects as an API server does, and has no controllers. It ignores selectors.
type server struct {
	*httptest.Server
	t     *testing.T
	store store.Store
	// dir has the kubeconfig.
	dir string

	mu sync.Mutex
	// objects has them by "resource/name".
	objects map[string]object
	// denied lists rights, as in "create jobs".
	denied []string
	// before, if set, sees each request first, and reports whether it has answered it.
	before func(w http.ResponseWriter, r *http.Request) bool
	// onChange, if set, is told of a create or a delete, with the lock held.
	onChange func(method, key string)
}

func newServer(t *testing.T) *server {
	s := &server{t: t, store: &mem.Store{}, objects: map[string]object{}}
	s.Server = httptest.NewTLSServer(s)
	t.Cleanup(s.Close)
	s.dir = testenv.Dir(t, map[string]string{
		"ca": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw})),
	})
	s.logInWith("{token: good}")
	s.put("persistentvolumeclaims/shared", `{"spec": {"accessModes": ["ReadWriteMany"]}}`)
	return s
}

// logInWith writes a kubeconfig with this user.
func (s *server) logInWith(user string) {
	testenv.Write(s.t, s.dir, map[string]string{"config": fmt.Sprintf(`
current-context: lab
contexts: [{name: lab, context: {cluster: lab, user: ada, namespace: lab}}]
clusters: [{name: lab, cluster: {server: %q, certificate-authority: ca}}]
users: [{name: ada, user: %s}]`, s.URL, user)})
}

// put stores an object, and gives it the name in its key.
func (s *server) put(key, text string) {
	s.t.Helper()
	var made object
	testenv.Must(s.t, json.Unmarshal([]byte(text), &made))
	merge(made, object{"metadata": object{"name": path.Base(key), "uid": "uid-of-" + key}})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.objects[key] = made
}

func (s *server) get(key string) object {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.objects[key]
}

// made lists the keys of all objects but the claim.
func (s *server) made() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(s.objects)), func(key string) bool { return path.Base(key) == "shared" })
	return strings.Join(keys, " ")
}

// merge applies a merge patch.
func merge(base, patch object) {
	for key, value := range patch {
		inner, isObject := value.(object)
		earlier, wasObject := base[key].(object)
		switch {
		case value == nil:
			delete(base, key)
		case isObject && wasObject:
			merge(earlier, inner)
		default:
			base[key] = value
		}
	}
}

// at returns the value at a path such as spec.containers.0.name. It returns nil if there is none.
func at(value any, path string) any {
	for step := range strings.SplitSeq(path, ".") {
		var index int
		if list, isList := value.([]any); isList {
			if _, err := fmt.Sscan(step, &index); err != nil || index >= len(list) {
				return nil
			}
			value = list[index]
			continue
		}
		fields, _ := value.(object)
		value = fields[step]
	}
	return value
}

// jsonAt is at, as JSON.
func jsonAt(value any, path string) string {
	data, _ := json.Marshal(at(value, path))
	return string(data)
}

func refuse(w http.ResponseWriter, code int, message string) {
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(object{"kind": "Status", "message": message})
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Authorization") != "Bearer good" {
		refuse(w, http.StatusUnauthorized, "Unauthorized")
		return
	}
	if s.before == nil || !s.before(w, r) {
		s.serve(w, r)
	}
}

func (s *server) serve(w http.ResponseWriter, r *http.Request) {
	var body object
	_ = json.NewDecoder(r.Body).Decode(&body) // A GET has none.
	_, key, isInNamespace := strings.Cut(r.URL.Path, "/namespaces/lab/")
	if !isInNamespace {
		key = path.Base(r.URL.Path)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	answer, code := s.answer(r, key, body)
	if code != http.StatusOK {
		refuse(w, code, http.StatusText(code))
		return
	}
	_ = json.NewEncoder(w).Encode(answer)
}

func (s *server) answer(r *http.Request, key string, body object) (object, int) {
	switch {
	case key == "version":
		return object{"gitVersion": "v1.34.3"}, http.StatusOK
	case key == "selfsubjectaccessreviews":
		asked := at(body, "spec.resourceAttributes").(object)
		right := strings.TrimSuffix(fmt.Sprintf("%s %s/%s", asked["verb"], asked["resource"], asked["subresource"]), "/")
		return object{"status": object{"allowed": !slices.Contains(s.denied, right)}}, http.StatusOK
	case r.Method == http.MethodPost:
		return s.create(r, key+"/"+at(body, "metadata.name").(string), body)
	case !strings.Contains(key, "/"):
		return s.list(key)
	case s.objects[key] == nil:
		return nil, http.StatusNotFound
	case r.Method == http.MethodPatch:
		merge(s.objects[key], body)
	case r.Method == http.MethodDelete:
		delete(s.objects, key)
		s.tell(r.Method, key)
	}
	return s.objects[key], http.StatusOK
}

func (s *server) create(r *http.Request, key string, body object) (object, int) {
	if s.objects[key] != nil {
		return nil, http.StatusConflict
	}
	if !r.URL.Query().Has("dryRun") {
		merge(body, object{"metadata": object{"uid": "uid-of-" + key}})
		s.objects[key] = body
		s.tell(r.Method, key)
	}
	return body, http.StatusOK
}

func (s *server) list(resource string) (object, int) {
	if slices.Contains(s.denied, "list "+resource) {
		return nil, http.StatusForbidden
	}
	var items []object
	for _, key := range slices.Sorted(maps.Keys(s.objects)) {
		if path.Dir(key) == resource {
			items = append(items, s.objects[key])
		}
	}
	return object{"items": items}, http.StatusOK
}

func (s *server) tell(method, key string) {
	if s.onChange != nil {
		s.onChange(method, key)
	}
}

// readTarget reads a target's keys, as the targets file has them.
func readTarget(t *testing.T, keys string) (backend.Config, error) {
	t.Helper()
	file, err := yamlfile.Parse("targets.yaml", []byte(keys))
	testenv.Must(t, err)
	c := backend.Config{Target: plan.Target{Name: "lab", Kind: kubernetes.Kind.Name, Traits: kubernetes.Kind.Traits}}
	fields := yamlfile.Fields{}
	for _, key := range kubernetes.Kind.Keys {
		fields[key.Name] = func(n yamlfile.Node) { key.Read(n, &c) }
	}
	file.Root().Read(fields, nil)
	if err := file.Problems.Err(); err != nil {
		return c, err
	}
	return c, kubernetes.Kind.Complete(&c)
}

// target returns one on this server, with more keys.
func (s *server) target(keys string) backend.Config {
	s.t.Helper()
	c, err := readTarget(s.t, "kubeconfig: "+filepath.Join(s.dir, "config")+"\n"+keys)
	testenv.Must(s.t, err)
	return c
}

func (s *server) open(c backend.Config) *kubernetes.Backend {
	return kubernetes.Kind.Open(c, s.store, &backend.Host{}).(*kubernetes.Backend)
}

// newRun returns a backend on the shared claim, and a plan for it.
func (s *server) newRun(keys string, roles ...plan.Role) (*kubernetes.Backend, *plan.Plan) {
	s.t.Helper()
	c := s.target("volume: shared\n" + keys)
	return s.open(c), planFor(c, roles...)
}

func planFor(c backend.Config, roles ...plan.Role) *plan.Plan {
	if roles == nil {
		roles = []plan.Role{role("main", 1, plan.Resources{})}
	}
	return &plan.Plan{ID: runID, Target: c.Target, Runner: "runner-1", Roles: roles, Time: time.Hour, Limits: plan.DefaultLimits}
}

func role(name string, nodes int, resources plan.Resources) plan.Role {
	return plan.Role{Name: name, Nodes: nodes, ProcsPerNode: 1, Resources: resources, Command: plan.Command{Script: "true"}}
}

// wantError checks that an error's messages and fixes have each of some texts.
func wantError(t *testing.T, err error, texts ...string) {
	t.Helper()
	var said string
	for _, p := range problem.From(err) {
		said += fmt.Sprintf("%s %s: %s; %s\n", p.Severity, p.ID, p.Message, p.Fix)
	}
	for _, want := range texts {
		if !strings.Contains(said, want) {
			t.Errorf("want %q, but got %q", want, said)
		}
	}
}
