// Package discovery reads Google's own descriptions of its APIs, and checks requests against them.
//
// The documents come from the module google.golang.org/api, at the version that go.mod names.
// None of its code is compiled. If the module cache lacks it, the first test downloads it.
package discovery

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/sortie/sortie/test/testenv"
)

// A Schema describes a JSON value, or a parameter.
type Schema struct {
	Ref                  string `json:"$ref"`
	Type, Format         string
	Pattern, Location    string
	Enum                 []string
	ReadOnly, Required   bool
	Items                *Schema
	Properties           map[string]*Schema
	AdditionalProperties *Schema
}

type resource struct {
	Resources map[string]resource
	Methods   map[string]*Method
}

type document struct {
	resource
	ServicePath, RootURL string
	Parameters, Schemas  map[string]*Schema
}

// A Method is one call of an API.
type Method struct {
	ID, HTTPMethod, Path, FlatPath string
	Parameters                     map[string]*Schema
	Request, Response              *Schema
	SupportsMediaUpload            bool

	document *document
	route    func() *regexp.Regexp
}

// apis lists those that sortie calls, each with its version.
var apis = []string{
	"aiplatform/v1",
	"artifactregistry/v1",
	"cloudbuild/v1",
	"cloudresourcemanager/v3",
	"compute/v1",
	"iam/v1",
	"logging/v2",
	"secretmanager/v1",
	"serviceusage/v1beta1",
	"storage/v1",
	"tpu/v2",
}

const module = "google.golang.org/api"

var errNoModule = errors.New("the module " + module + ", for its discovery documents")

// Methods returns all those of the APIs that sortie calls, by id.
func Methods(t testing.TB) map[string]*Method {
	t.Helper()
	methods, err := load()
	if errors.Is(err, errNoModule) {
		testenv.Lacks(t, err.Error())
	}
	testenv.Must(t, err)
	return methods
}

var load = sync.OnceValues(func() (map[string]*Method, error) {
	dir, err := findModule()
	if err != nil {
		return nil, err
	}
	methods := map[string]*Method{}
	for _, name := range apis {
		data, err := os.ReadFile(filepath.Join(dir, name, path.Dir(name)+"-api.json"))
		if err != nil {
			return nil, err
		}
		d := &document{}
		if err := json.Unmarshal(data, d); err != nil {
			return nil, fmt.Errorf("reading the discovery document of %s: %w", name, err)
		}
		d.collect(d.resource, methods)
	}
	return methods, nil
})

// findModule returns the module's folder. No package of it is built, so nothing else has fetched it.
func findModule() (string, error) {
	output, err := exec.Command("go", "mod", "download", "-json", module).Output()
	var found struct{ Dir, Error string }
	_ = json.Unmarshal(output, &found) // With no output, err says why.
	if found.Dir == "" {
		return "", fmt.Errorf("%w (`go mod download`: %w: %s)", errNoModule, err, found.Error)
	}
	return found.Dir, nil
}

func (d *document) collect(r resource, into map[string]*Method) {
	for _, m := range r.Methods {
		m.document = d
		m.route = sync.OnceValue(m.compileRoute)
		into[m.ID] = m
	}
	for _, below := range r.Resources {
		d.collect(below, into)
	}
}

var placeholder = regexp.MustCompile(`\\\{[^}]+\}`)

func (m *Method) compileRoute() *regexp.Regexp {
	template := "/" + m.document.ServicePath + cmp.Or(m.FlatPath, m.Path)
	if m.SupportsMediaUpload {
		template = "/upload" + template
	}
	return regexp.MustCompile("^" + placeholder.ReplaceAllString(regexp.QuoteMeta(template), "([^/]+?)") + "$")
}

// Match reports whether a request is for this method, and returns the parts of its path that vary, unescaped.
func (m *Method) Match(r *http.Request) (args []string, ok bool) {
	if r.Method != m.HTTPMethod {
		return nil, false
	}
	match := m.route().FindStringSubmatch(r.URL.EscapedPath())
	if match == nil {
		return nil, false
	}
	for _, escaped := range match[1:] {
		arg, _ := url.PathUnescape(escaped) // EscapedPath is well formed.
		args = append(args, arg)
	}
	return args, true
}

// Host returns that of the method's API.
func (m *Method) Host() string {
	return strings.Trim(strings.TrimPrefix(m.document.RootURL, "https://"), "/")
}

// Resolve returns the schema that another refers to, or else that one itself.
func (m *Method) Resolve(s *Schema) *Schema {
	if s.Ref != "" {
		return m.document.Schemas[s.Ref]
	}
	return s
}
