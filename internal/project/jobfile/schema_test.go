package jobfile

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"github.com/sortie/sortie/test/testenv"
)

// validator returns a function that holds a job file to the schema, as an editor would.
func validator(t *testing.T) func(source string) error {
	encoded, err := json.Marshal(JobSchema())
	testenv.Must(t, err)
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(encoded))
	testenv.Must(t, err)
	compiler := jsonschema.NewCompiler()
	testenv.Must(t, compiler.AddResource("sortie.schema.json", document))
	schema, err := compiler.Compile("sortie.schema.json")
	testenv.Must(t, err)
	return func(source string) error {
		var value any
		testenv.Must(t, yaml.Unmarshal([]byte(source), &value))
		return schema.Validate(value)
	}
}

func TestSchemaAcceptsTheExamples(t *testing.T) {
	validate := validator(t)
	files, err := filepath.Glob("../../../examples/*/sortie.yaml")
	if err != nil || files == nil {
		t.Fatal("found no examples:", err)
	}
	for _, file := range files {
		source, err := os.ReadFile(file)
		testenv.Must(t, err)
		if err := validate(string(source)); err != nil {
			t.Errorf("%s: %v", file, err)
		}
	}
}

func TestSchemaAgreesWithTheParser(t *testing.T) {
	validate := validator(t)
	for lines, valid := range map[string]bool{
		"resources:":                                        true,
		"resources: {cpus: 8+, use_spot: yes}":              true,
		"resources: {accelerators: {A100: 4}}":              true,
		"envs: {A: 3.10, B: null, C: true}":                 true,
		"setup: [a, b]\nsecrets: KEY":                       true,
		"resume: true":                                      true,
		"resume: {signal: USR1}":                            true,
		"image: {dockerfile: Dockerfile}":                   true,
		"services: {a: {run: [b, 1], port: 80}}":            true,
		"roles: {a: &a {num_nodes: 2}, b: {<<: *a}, c: }":   true,
		"roles: {a: {primary: true, framework: torch}}":     true,
		"sweep: {params: {a: 1, b: [x, 2]}}":                true,
		"sweep: {params: {a: {min: 1, max: 2, type: int}}}": true,

		"resourcse: {}":                       false,
		"resources: {mem: 1G}":                false,
		"resources: 4":                        false,
		"roles: {a: {resources: {cpu: 1}}}":   false,
		"roles: {a: {resume: true}}":          false,
		"primary: true":                       false,
		"framework: pytorch":                  false,
		"resume: perhaps":                     false,
		"resume: {signl: USR1}":               false,
		"name: [a]":                           false,
		"envs: [A=1]":                         false,
		"secrets: {KEY: value}":               false,
		"setup: [{a: b}]":                     false,
		"sweep: {params: {a: {values: [1]}}}": false,
	} {
		source := "run: x\n" + lines
		if job, problems := load(t, source, Flags{}); (job != nil) != valid {
			t.Errorf("the parser says of %q: %v", lines, problems)
		}
		if err := validate(source); (err == nil) != valid {
			t.Errorf("the schema says of %q: %v", lines, err)
		}
	}
}

func TestEveryKeyHasADescriptionAndNoneIsStale(t *testing.T) {
	unused := maps.Clone(descriptions)
	var visit func(s *Schema, prefix string)
	visit = func(s *Schema, prefix string) {
		for key, field := range s.Properties {
			if field.Description == "" {
				t.Errorf("%s has no description", prefix+key)
			}
			delete(unused, strings.TrimPrefix(prefix+key, rolePrefix))
			visit(field, prefix+key+".")
		}
		if values, ok := s.AdditionalProperties.(*Schema); ok {
			visit(values, prefix+"*.")
		}
		for _, form := range s.AnyOf {
			visit(form, prefix)
		}
	}
	visit(JobSchema(), "")
	for key := range unused {
		t.Errorf("%s is described, and is not a key", key)
	}
}
