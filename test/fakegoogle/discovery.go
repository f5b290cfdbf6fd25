//go:build linux

package fakegoogle

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
)

type schema struct {
	Ref                  string `json:"$ref"`
	Type, Format         string
	Pattern, Location    string
	Enum                 []string
	ReadOnly, Required   bool
	Items                *schema
	Properties           map[string]*schema
	AdditionalProperties *schema
}

type resource struct {
	Resources map[string]resource
	Methods   map[string]*method
}

type document struct {
	resource
	ServicePath, RootURL string
	Parameters, Schemas  map[string]*schema
}

type method struct {
	ID, HTTPMethod, Path, FlatPath string
	Parameters                     map[string]*schema
	Request                        *schema

	document *document
	route    *regexp.Regexp
}

// service names the API that a method belongs to.
func (m *method) service() string {
	return strings.Trim(strings.TrimPrefix(m.document.RootURL, "https://"), "/")
}

var placeholder = regexp.MustCompile(`\\\{[^}]+\}`)

// methods lists those that the stand-in serves, as Google's own documents describe them.
var methods = sync.OnceValues(func() (served []*method, err error) {
	module, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "google.golang.org/api").Output()
	for _, api := range strings.Fields(`aiplatform/v1 artifactregistry/v1 cloudbuild/v1 cloudresourcemanager/v3 compute/v1
		iam/v1 logging/v2 secretmanager/v1 serviceusage/v1beta1 storage/v1 tpu/v2`) {
		d := &document{}
		data, readErr := os.ReadFile(fmt.Sprintf("%s/%s/%s-api.json", strings.TrimSpace(string(module)), api, strings.Split(api, "/")[0]))
		if err != nil || readErr != nil || json.Unmarshal(data, d) != nil {
			return nil, fmt.Errorf("reading the discovery document of %s: %w, %w", api, err, readErr)
		}
		var visit func(resource)
		visit = func(r resource) {
			for _, m := range r.Methods {
				if _, ok := handlers[m.ID]; ok {
					if m.FlatPath == "" {
						m.FlatPath = m.Path
					}
					m.document = d
					m.route = regexp.MustCompile("^(?:/upload)?/" + placeholder.ReplaceAllString(regexp.QuoteMeta(d.ServicePath+m.FlatPath), "([^/]+?)") + "$")
					served = append(served, m)
				}
			}
			for _, below := range r.Resources {
				visit(below)
			}
		}
		visit(d.resource)
	}
	return served, nil
})

// violations lists how a request departs from the document.
func (m *method) violations(query url.Values, body object) (found []string) {
	for name, values := range query {
		parameter := m.Parameters[name]
		if parameter == nil {
			parameter = m.document.Parameters[name]
		}
		if parameter == nil || parameter.Enum != nil && !slices.Contains(parameter.Enum, values[0]) && values[0] != "media" {
			found = append(found, fmt.Sprintf("there is no parameter %s=%s", name, values[0]))
		}
	}
	for name, parameter := range m.Parameters {
		if parameter.Required && parameter.Location == "query" && !query.Has(name) {
			found = append(found, name+" is required")
		}
	}
	if m.Request == nil && len(body) > 0 {
		found = append(found, "it takes no body")
	} else if m.Request != nil && body != nil {
		found = append(found, m.document.violations("body", m.Request, body)...)
	}
	return found
}

var formats = map[string]*regexp.Regexp{"int64": regexp.MustCompile(`^-?\d+$`), "google-duration": regexp.MustCompile(`^\d+(\.\d+)?s$`)}

func (d *document) violations(at string, s *schema, value any) (found []string) {
	if s.ReadOnly {
		return []string{at + " is output only"}
	}
	if s.Ref != "" {
		s = d.Schemas[s.Ref]
	}
	fits := s.Type == "any"
	switch value := value.(type) {
	case object:
		fits = fits || s.Type == "object"
		for key, field := range value {
			if kind := cmp.Or(s.Properties[key], s.AdditionalProperties); kind != nil {
				found = append(found, d.violations(at+"."+key, kind, field)...)
			} else {
				found = append(found, at+" has no field "+key)
			}
			if strings.HasSuffix(at, ".labels") && !labelForm.MatchString(fmt.Sprint(key, "=", field)) {
				found = append(found, fmt.Sprintf("%s=%s cannot be a label", key, field))
			}
		}
	case []any:
		for i := 0; s.Type == "array" && i < len(value); i++ {
			found = append(found, d.violations(fmt.Sprint(at, ".", i), s.Items, value[i])...)
		}
		fits = fits || s.Type == "array"
	case string:
		matches, _ := regexp.MatchString("^(?:"+s.Pattern+")$", value)
		fits = fits || s.Type == "string" && (s.Enum == nil || slices.Contains(s.Enum, value)) && (s.Pattern == "" || matches) &&
			(formats[s.Format] == nil || formats[s.Format].MatchString(value))
	case bool:
		fits = fits || s.Type == "boolean"
	case float64:
		fits = fits || s.Type == "integer" || s.Type == "number"
	}
	if !fits {
		found = append(found, fmt.Sprintf("%s cannot be %.80v", at, value))
	}
	return found
}

var labelForm = regexp.MustCompile(`^[a-z][a-z0-9_-]{0,62}=[a-z0-9_-]{0,63}$`)
