// Package yamlfile reads YAML that people write. Scalars keep their text as
// typed, and every fault is reported with its line and its fix.
package yamlfile

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
)

const (
	maxBytes = 1 << 20
	maxDepth = 32
	// maxNodes and maxText bound a file with its aliases expanded.
	maxNodes = 200_000
	maxText  = 8 << 20
)

// A File is a parsed file, and the problems that reading its nodes has found so far.
type File struct {
	name     string
	document *yaml.Node
	Problems problem.List
}

// Read parses the file at path.
func Read(path string) (*File, error) {
	data, err := text.ReadFile(path, maxBytes)
	if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

// pastedIndent matches the non-breaking spaces that a copy from a web page brings.
var pastedIndent = text.Pattern(`(?m)^[ \x{a0}]*(- |-\x{a0})?([\w.-]+:\x{a0})?`)

// Parse parses data, which messages call name.
func Parse(name string, data []byte) (*File, error) {
	if len(data) > maxBytes {
		return nil, problem.Errorf(problem.FileTooLarge, "%s is over the limit of 1 MiB", name).WithFix("move long scripts and data into files of their own")
	}
	f := &File{name: name}
	source, err := text.DecodeStrictly(name, data)
	if err != nil {
		return nil, err
	}
	source = pastedIndent().ReplaceAllStringFunc(source, func(s string) string { return strings.ReplaceAll(s, "\u00a0", " ") })
	if !strings.HasSuffix(source, "\n") { // or a script on the last line would differ
		source += "\n"
	}

	documents, err := parseAll(source)
	switch {
	case err != nil:
		return nil, syntaxProblem(name, source, err)
	case len(documents) > 1:
		return nil, problem.Errorf(problem.BadYAML, "%s:%d: a second document begins here", name, documents[1].Line).WithFix("remove the --- line, or put each in a file of its own")
	case len(documents) == 0:
		f.document = &yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{{Kind: yaml.MappingNode, Line: 1}}, HeadComment: commentsOf(source)}
	default:
		f.document = documents[0]
	}
	if left := (budget{nodes: maxNodes, text: maxText}); !left.covers(f.document, 0, 0) {
		return nil, problem.Errorf(problem.FileTooLarge, "%s is nested or aliased beyond reason", name).
			WithFix("keep it under %d levels, and under %d values and %d MiB with its aliases expanded", maxDepth, maxNodes, maxText>>20)
	}
	return f, nil
}

func commentsOf(source string) string {
	return strings.Join(regexp.MustCompile(`(?m)^#.*`).FindAllString(source, -1), "\n")
}

// parseAll returns the documents that are not empty.
func parseAll(source string) (documents []*yaml.Node, err error) {
	for decoder := yaml.NewDecoder(strings.NewReader(source)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		if len(document.Content) > 0 && document.Content[0].ShortTag() != "!!null" {
			documents = append(documents, &document)
		}
	}
}

// A budget is how much more a file may hold once its aliases are expanded.
type budget struct{ nodes, text int }

// covers charges a node and all below it. keys is the length of the keys that lead to it, which each Node repeats in its path.
func (b *budget) covers(n *yaml.Node, depth, keys int) bool {
	b.nodes--
	b.text -= keys + len(n.Value)
	if b.nodes < 0 || b.text < 0 || depth > maxDepth {
		return false
	}
	if n.Alias != nil {
		return b.covers(n.Alias, depth+1, keys)
	}
	for i, child := range n.Content {
		childKeys := keys
		if n.Kind == yaml.MappingNode && i%2 == 1 {
			key := cmp.Or(n.Content[i-1].Alias, n.Content[i-1])
			childKeys += len(key.Value)
		}
		if !b.covers(child, depth+1, childKeys) {
			return false
		}
	}
	return true
}

// Root returns the file's top node.
func (f *File) Root() Node {
	return Node{file: f, node: f.document.Content[0], line: f.document.Content[0].Line}
}

// Document returns the tree itself, comments included, for editing.
func (f *File) Document() *yaml.Node { return f.document }

// Render returns the tree as it now is, in UTF-8.
func (f *File) Render() ([]byte, error) {
	unfold(f.document)
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := cmp.Or(encoder.Encode(f.document), encoder.Close())
	return out.Bytes(), err
}

// unfold turns each > into |, since the encoder adds lines to a folded text that has indented ones.
func unfold(n *yaml.Node) {
	if n.Style == yaml.FoldedStyle {
		n.Style = yaml.LiteralStyle
	}
	for _, child := range n.Content {
		unfold(child)
	}
}
