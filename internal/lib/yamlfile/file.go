// Package yamlfile reads YAML that people write. Scalars keep their text as
// typed, and every fault is reported with its line and its fix.
package yamlfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
)

// MaxBytes bounds a file.
const MaxBytes = 1 << 20

const (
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
	data, err := text.ReadFile(path, MaxBytes)
	if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

// pastedIndent matches the non-breaking spaces that a copy from a web page brings.
var pastedIndent = text.Pattern(`(?m)^[ \x{a0}]*(- |-\x{a0})?([\w.-]+:\x{a0})?`)

var commentLine = text.Pattern(`(?m)^#.*`)

// Parse parses data, which messages call name.
func Parse(name string, data []byte) (*File, error) {
	if len(data) > MaxBytes {
		return nil, problem.Errorf(problem.FileTooLarge, "%s is over the limit of 1 MiB", name).
			WithFix("move long scripts and data into files of their own")
	}
	source, err := text.DecodeStrictly(name, data)
	if err != nil {
		return nil, err
	}
	document, err := parseOne(name, normalize(source))
	if err != nil {
		return nil, err
	}
	left := budget{nodes: maxNodes, text: maxText}
	if !left.covers(document, 0, 0) {
		return nil, problem.Errorf(problem.FileTooLarge, "%s is nested or aliased beyond reason", name).
			WithFix("keep it under %d levels, and under %d values and %d MiB with its aliases expanded",
				maxDepth, maxNodes, maxText>>20)
	}
	return &File{name: name, document: document}, nil
}

// normalize undoes the differences that an editor does not show.
func normalize(source string) string {
	if json.Valid([]byte(source)) {
		source = fromJSON(source)
	}
	source = pastedIndent().ReplaceAllStringFunc(source, func(s string) string { return strings.ReplaceAll(s, "\u00a0", " ") })
	// Without a final newline, a script on the last line would differ.
	if !strings.HasSuffix(source, "\n") {
		source += "\n"
	}
	return source
}

// parseOne returns a file's only document. A file with none is an empty mapping that keeps its comments.
func parseOne(name, source string) (*yaml.Node, error) {
	documents, err := parseAll(source)
	if err != nil {
		return nil, syntaxProblem(name, source, err)
	}
	if len(documents) > 1 {
		return nil, problem.Errorf(problem.BadYAML, "%s:%d: a second document begins here", name, documents[1].Line).
			WithFix("remove the --- line, or put each in a file of its own")
	}
	if len(documents) == 1 {
		return documents[0], nil
	}
	return &yaml.Node{
		Kind:        yaml.DocumentNode,
		Content:     []*yaml.Node{{Kind: yaml.MappingNode, Line: 1}},
		HeadComment: strings.Join(commentLine().FindAllString(source, -1), "\n"),
	}, nil
}

// parseAll returns the documents that are not empty.
func parseAll(source string) ([]*yaml.Node, error) {
	decoder := yaml.NewDecoder(strings.NewReader(source))
	var documents []*yaml.Node
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err != nil {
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
	if err := encoder.Encode(f.document); err != nil {
		return nil, err
	}
	if err := encoder.Close(); err != nil {
		return nil, err
	}
	return out.Bytes(), nil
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
