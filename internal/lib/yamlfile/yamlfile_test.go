package yamlfile

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/test/testenv"
)

func mustParse(t *testing.T, source string) *File {
	t.Helper()
	f, err := Parse("f", []byte(source))
	testenv.Must(t, err)
	return f
}

func TestValuesStayAsTypedAndOwnKeysBeatMergedOnes(t *testing.T) {
	f := mustParse(t, "<<: {python: 2, time: 12:00:00}\npython:\u00a03.10\nanswer: [no, 010]")
	var got []string
	for key, value := range f.Root().Pairs() {
		got = append(got, key+"="+strings.Join(value.Texts(), ","))
	}
	if want := []string{"python=3.10", "answer=no,010", "time=12:00:00"}; !slices.Equal(got, want) || f.Problems != nil {
		t.Errorf("got %q, want %q: %v", got, want, f.Problems)
	}
}

func TestOnePassFindsEveryFault(t *testing.T) {
	f := mustParse(t, "name: [a]\nspot: maybe\nspot: yes\nnamee: b\ncmd: c\nzzzzzz: d\n")
	f.Root().Read(Fields{
		"name": func(n Node) { n.Text() },
		"spot": func(n Node) { n.Bool() },
	}, map[string]string{"cmd": "write run"})
	var got []string
	for _, p := range f.Problems {
		got = append(got, p.Message+" | "+p.Fix)
	}
	want := []string{
		"f:1: name: this must be a single value | put quotes around text that holds ': ' or starts with [ or {",
		`f:2: spot: "maybe" is not a choice here | use one of true, false, yes, no, on, off`,
		"f:3: spot: this key is already on line 2 | keep one of the two",
		`f:4: unknown key "namee" | did you mean "name"?`,
		`f:5: unknown key "cmd" | write run`,
		`f:6: unknown key "zzzzzz" | the keys here are name, spot`,
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestFilesThatAreRefused(t *testing.T) {
	for source, want := range map[string]string{
		"a:\n\tb: 1":         "f:2: this line is indented with a tab",
		"```yaml\na: 1":      "f:1: this line is a Markdown code fence",
		"a: 1\nb: c: d\ne:":  "f:2: mapping values are not allowed in this context, in `b: c: d`",
		"a: 1\n---\nb: 2":    "f:2: a second document begins here",
		"a: 1\nb: caf\xe9":   "f:2: this line is not UTF-8",
		"a: &loop [*loop]\n": "f is nested or aliased beyond reason",
	} {
		_, err := Parse("f", []byte(source))
		if fmt.Sprint(err) != want || problem.First(err).Fix == "" {
			t.Errorf("%q gives %+v, want %s", source, problem.From(err), want)
		}
	}
}

func TestRenderKeepsComments(t *testing.T) {
	const source = "# Above.\na:\n  b: 3.10 # Beside.\n"
	got, err := mustParse(t, source).Render()
	if err != nil || string(got) != source {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestDescribeLearnsWhatAReaderTakes(t *testing.T) {
	shape := Describe(func(n Node) {
		n.Read(Fields{
			"mode": func(n Node) { n.OneOf("a", "b") },
			"tags": func(n Node) { n.Texts() },
		}, nil)
	})
	want := &Shape{Fields: map[string]*Shape{
		"mode": {Scalar: true, Choices: []string{"a", "b"}},
		"tags": {Scalar: true, Items: &Shape{Scalar: true}},
	}}
	if !reflect.DeepEqual(shape, want) {
		t.Errorf("mode is %+v, and tags is %+v", shape.Fields["mode"], shape.Fields["tags"])
	}
}
