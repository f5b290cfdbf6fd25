package discovery

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Violations lists how a request departs from the document. body is its decoded JSON, or nil.
func (m *Method) Violations(query url.Values, body map[string]any) []string {
	found := m.QueryViolations(query)
	switch {
	case m.Request == nil && len(body) > 0:
		found = append(found, "it takes no body")
	case m.Request != nil && body != nil:
		found = append(found, m.valueViolations("body", m.Request, body)...)
	}
	return found
}

// QueryViolations is the part of Violations that is about the parameters.
func (m *Method) QueryViolations(query url.Values) []string {
	var found []string
	for name := range query {
		value := query.Get(name)
		parameter := cmp.Or(m.Parameters[name], m.document.Parameters[name])
		isDownload := name == "alt" && value == "media" // Cloud Storage's document leaves that value out.
		if parameter == nil || parameter.Location == "path" || !isDownload && !parameter.allows(value) {
			found = append(found, fmt.Sprintf("there is no parameter %s=%s", name, value))
		}
	}
	for name, parameter := range m.Parameters {
		if parameter.Required && parameter.Location == "query" && !query.Has(name) {
			found = append(found, name+" is required")
		}
	}
	return found
}

var formats = map[string]*regexp.Regexp{
	"int64":           regexp.MustCompile(`^-?\d+$`),
	"uint64":          regexp.MustCompile(`^\d+$`),
	"google-duration": regexp.MustCompile(`^\d+(\.\d+)?s$`),
}

// allows reports whether a text has the schema's form.
func (s *Schema) allows(value string) bool {
	if s.Enum != nil && !slices.Contains(s.Enum, value) {
		return false
	}
	if form := formats[s.Format]; form != nil && !form.MatchString(value) {
		return false
	}
	if s.Pattern == "" {
		return true
	}
	matches, _ := regexp.MatchString("^(?:"+s.Pattern+")$", value)
	return matches
}

// Fits reports whether a decoded JSON value has the schema's type, whatever it holds.
func (s *Schema) Fits(value any) bool {
	if s.Type == "any" {
		return true
	}
	switch value.(type) {
	case map[string]any:
		return s.Type == "object"
	case []any:
		return s.Type == "array"
	case string:
		return s.Type == "string"
	case bool:
		return s.Type == "boolean"
	case float64:
		return s.Type == "integer" || s.Type == "number"
	}
	return false
}

// Field returns the schema of an object's field, or nil if it cannot have that.
func (s *Schema) Field(name string) *Schema {
	return cmp.Or(s.Properties[name], s.AdditionalProperties)
}

var labelForm = regexp.MustCompile(`^[a-z][a-z0-9_-]{0,62}=[a-z0-9_-]{0,63}$`)

func (m *Method) valueViolations(at string, s *Schema, value any) []string {
	if s.ReadOnly {
		return []string{at + " is output only"}
	}
	s = m.Resolve(s)
	word, isText := value.(string)
	if !s.Fits(value) || isText && !s.allows(word) {
		return []string{fmt.Sprintf("%s cannot be %.80v", at, value)}
	}
	if s.Type == "any" {
		return nil
	}

	var found []string
	items, _ := value.([]any)
	for i, item := range items {
		found = append(found, m.valueViolations(fmt.Sprint(at, ".", i), s.Items, item)...)
	}
	fields, _ := value.(map[string]any)
	for name, field := range fields {
		if s.Field(name) == nil {
			found = append(found, at+" has no field "+name)
			continue
		}
		found = append(found, m.valueViolations(at+"."+name, s.Field(name), field)...)
		if label := fmt.Sprint(name, "=", field); strings.HasSuffix(at, ".labels") && !labelForm.MatchString(label) {
			found = append(found, label+" cannot be a label")
		}
	}
	return found
}
