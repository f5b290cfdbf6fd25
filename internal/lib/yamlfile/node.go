package yamlfile

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"

	"github.com/sortie/sortie/internal/lib/problem"
)

// A Node is a value in a File. Reading it wrongly records a problem and gives a
// zero value, so that one pass finds all of a file's faults.
type Node struct {
	file *File
	node *yaml.Node
	path string
	line int
	// shape is set on a probe, which stands for any value and notes there how it is read.
	shape *Shape
}

func (n Node) child(node *yaml.Node, path string, line int) Node {
	for node.Alias != nil {
		node = node.Alias
	}
	return Node{file: n.file, node: node, path: strings.TrimPrefix(path, "."), line: line}
}

// Where returns "file:line: key.path".
func (n Node) Where() string {
	return strings.TrimSuffix(fmt.Sprintf("%s:%d: %s", n.file.name, n.line, n.path), ": ")
}

// Report records the problems in err, if any, as this node's.
func (n Node) Report(err error) {
	for _, p := range problem.From(err) {
		p.Message = n.Where() + ": " + p.Message
		n.file.Problems = append(n.file.Problems, p)
	}
}

// Fail records a problem of this node.
func (n Node) Fail(message, fix string) {
	n.Report(problem.Errorf(problem.BadValue, "%s", message).WithFix("%s", fix))
}

// IsNull reports whether the value is missing, null or ~.
func (n Node) IsNull() bool { return n.IsScalar() && n.node.ShortTag() == "!!null" }

// IsScalar reports whether the value is neither a list nor a mapping.
func (n Node) IsScalar() bool { return n.node.Kind == yaml.ScalarNode }

// IsList reports whether the value is a list.
func (n Node) IsList() bool { return n.node.Kind == yaml.SequenceNode }

// IsMapping reports whether the value is a mapping.
func (n Node) IsMapping() bool { return n.node.Kind == yaml.MappingNode }

// Text returns a scalar as it was typed: 3.10, no and 12:00:00 stay as they are.
func (n Node) Text() string {
	switch {
	case !n.IsScalar():
		n.Fail("this must be a single value", "put quotes around text that holds ': ' or starts with [ or {")
	case n.shape != nil:
		n.shape.Scalar = true
	case n.node.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(n.node.Tag, "!!"):
		n.Fail("YAML reads "+n.node.Tag+" as a tag", "put quotes around text that starts with !")
	case strings.ContainsRune(n.node.Value, 0):
		n.Fail("this holds a NUL character", "remove it")
	}
	return n.node.Value
}

// As returns a scalar as parse reads it.
func As[T any](n Node, parse func(string) (T, error)) T {
	s := n.Text() // This reports a value that is no scalar.
	if !n.IsScalar() {
		var zero T
		return zero
	}
	v, err := parse(s)
	n.Report(err)
	return v
}

// Bool returns true or false, as well as yes, no, on and off.
func (n Node) Bool() bool {
	choice := n.OneOf("true", "false", "yes", "no", "on", "off")
	return choice == "true" || choice == "yes" || choice == "on"
}

// OneOf returns the choice that a scalar names, whatever its case.
func (n Node) OneOf(choices ...string) string {
	if n.shape != nil {
		n.shape.Choices = choices
	}
	return As(n, func(s string) (string, error) {
		if choice := strings.ToLower(strings.TrimSpace(s)); slices.Contains(choices, choice) {
			return choice, nil
		}
		return "", problem.Errorf(problem.BadValue, "%q is not a choice here", s).
			WithFix("use one of %s", strings.Join(choices, ", "))
	})
}

// Items returns a list's items. Any other value counts as a list of one.
func (n Node) Items() []Node {
	if !n.IsList() {
		return []Node{n}
	}
	if n.shape != nil {
		return n.probeItems()
	}
	items := make([]Node, len(n.node.Content))
	for i, item := range n.node.Content {
		items[i] = n.child(item, n.path+"["+strconv.Itoa(i)+"]", item.Line)
	}
	return items
}

// Texts returns the text of each of Items.
func (n Node) Texts() (texts []string) {
	for _, item := range n.Items() {
		texts = append(texts, item.Text())
	}
	return texts
}

// Decode fills a value by the parser's own rules, for a part of a file that sortie only passes on.
func (n Node) Decode(into any) error { return n.node.Decode(into) }

// Pairs yields a mapping's keys and values in order, and then those that it merges in with <<.
func (n Node) Pairs() iter.Seq2[string, Node] {
	if n.shape != nil && n.IsMapping() {
		return n.probePairs
	}
	return func(yield func(string, Node) bool) { n.pairs(map[string]bool{}, yield) }
}

// pairs yields the pairs whose keys are not taken yet. It returns false once yield has.
func (n Node) pairs(taken map[string]bool, yield func(string, Node) bool) bool {
	if !n.IsMapping() {
		if !n.IsNull() {
			n.Fail("this must be a mapping", "write `key: value` lines, with a space after each colon")
		}
		return true
	}
	lines := map[string]int{}
	var merged []Node
	for pair := range slices.Chunk(n.node.Content, 2) {
		keyNode, valueNode := pair[0], pair[1]
		key := n.child(keyNode, n.path, keyNode.Line).Text()
		value := n.child(valueNode, n.path+"."+key, keyNode.Line)
		earlierLine, isRepeated := lines[key]
		switch {
		case keyNode.ShortTag() == "!!merge":
			merged = append(merged, n.child(valueNode, n.path, keyNode.Line).Items()...)
		case isRepeated:
			value.Fail(fmt.Sprintf("this key is already on line %d", earlierLine), "keep one of the two")
		case !taken[key]:
			if !yield(key, value) {
				return false
			}
		}
		lines[key] = keyNode.Line
		taken[key] = true
	}
	for _, base := range merged {
		base.path = n.path
		if !base.pairs(taken, yield) {
			return false
		}
	}
	return true
}

// Fields maps each key that a mapping may have to the function that reads its value.
type Fields map[string]func(Node)

// Read calls the function for each of a mapping's keys whose value is not null.
// hints may tell what to write instead of a key that is often tried.
func (n Node) Read(fields Fields, hints map[string]string) {
	if n.shape != nil && n.IsMapping() {
		n.probeFields(fields)
		return
	}
	for key, value := range n.Pairs() {
		read, known := fields[key]
		if !known {
			value.path = n.path
			value.Report(problem.Errorf(problem.UnknownKey, "unknown key %q", key).WithFix("%s", fixForKey(key, fields, hints)))
			continue
		}
		if !value.IsNull() {
			read(value)
		}
	}
}

// fixForKey says what to write in place of an unknown key.
func fixForKey(key string, fields Fields, hints map[string]string) string {
	if hint, ok := hints[key]; ok {
		return hint
	}
	names := slices.Sorted(maps.Keys(fields))
	if nearest := Nearest(key, names); nearest != "" {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	return "the keys here are " + strings.Join(names, ", ")
}

// Nearest returns the name that word is probably a slip for, or "".
func Nearest(word string, names []string) string {
	if len(names) == 0 || len(word) > 64 {
		return ""
	}
	word = strings.ToLower(word)
	distance := func(name string) int {
		if len(word) > 2 && (strings.HasPrefix(name, word) || strings.HasPrefix(word, name)) {
			return 1
		}
		return levenshtein.ComputeDistance(word, name)
	}
	best := slices.MinFunc(names, func(a, b string) int { return cmp.Compare(distance(a), distance(b)) })
	if distance(best) > max(2, len(best)/3) {
		return ""
	}
	return best
}
