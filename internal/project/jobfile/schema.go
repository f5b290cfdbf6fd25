package jobfile

import (
	"strings"

	"github.com/sortie/sortie/internal/lib/yamlfile"
	"github.com/sortie/sortie/internal/plan"
)

// A Schema is a JSON Schema, or a part of one.
type Schema struct {
	Dialect     string             `json:"$schema,omitempty"`
	Title       string             `json:"title,omitempty"`
	Description string             `json:"description,omitempty"`
	Type        []string           `json:"type,omitempty"`
	Enum        []any              `json:"enum,omitempty"`
	AnyOf       []*Schema          `json:"anyOf,omitempty"`
	Items       *Schema            `json:"items,omitempty"`
	Properties  map[string]*Schema `json:"properties,omitempty"`
	// AdditionalProperties is false or a *Schema.
	AdditionalProperties any `json:"additionalProperties,omitempty"`
}

// JobSchema describes the job file, as the functions that parse it read it.
func JobSchema() *Schema {
	r := reader{job: &Job{Plan: &plan.Plan{}}}
	s := schemaOf(yamlfile.Describe(func(root yamlfile.Node) { r.read(root) }), "")
	// Draft 7 is the one that editors support best.
	s.Dialect = "http://json-schema.org/draft-07/schema#"
	s.Title = "sortie job file"
	return s
}

// schemaOf converts the shape at a path such as "services.*.port". Null is
// allowed everywhere, since the parser takes a key with no value as not set.
func schemaOf(shape *yamlfile.Shape, path string) *Schema {
	below := func(key string) string { return strings.TrimPrefix(path+"."+key, ".") }
	s := &Schema{}
	if shape.Scalar && shape.Choices == nil { // It is read as text, whatever YAML takes it for.
		s.Type = []string{"string", "number", "boolean"}
	}
	if shape.Items != nil {
		s.Type = append(s.Type, "array")
		s.Items = schemaOf(shape.Items, below("*"))
	}
	if shape.Values != nil {
		s.Type = append(s.Type, "object")
		s.AdditionalProperties = schemaOf(shape.Values, below("*"))
	} else if shape.Fields != nil {
		s.Type = append(s.Type, "object")
		s.AdditionalProperties = false
		s.Properties = map[string]*Schema{}
		for key, field := range shape.Fields {
			s.Properties[key] = schemaOf(field, below(key))
		}
	}

	switch {
	case shape.Choices == nil:
		s.Type = append(s.Type, "null")
	case s.Type == nil:
		s.Enum = enumOf(shape.Choices)
	default:
		s = &Schema{AnyOf: []*Schema{{Enum: enumOf(shape.Choices)}, s}}
	}
	s.Description = descriptions[strings.TrimPrefix(path, rolePrefix)]
	return s
}

func enumOf(choices []string) (values []any) {
	for _, choice := range choices {
		if choice == "true" || choice == "false" {
			values = append(values, choice == "true")
		}
		values = append(values, choice)
	}
	return append(values, nil)
}
