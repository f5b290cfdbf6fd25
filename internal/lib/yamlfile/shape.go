package yamlfile

import "go.yaml.in/yaml/v3"

// A Shape is the forms of value that a reader takes. It may take several.
type Shape struct {
	// Scalar is set if it takes a single value, which must be among Choices if there are any.
	Scalar  bool
	Choices []string
	// Items is the shape of a list's items.
	Items *Shape
	// Fields has the keys of a mapping whose keys are fixed.
	Fields map[string]*Shape
	// Values is the shape of the values of a mapping whose keys the writer chooses.
	Values *Shape
}

// Describe learns a reader's shape by running it on probes, so that no second
// definition has to be kept in step with it. What the reader makes of them is of no use.
func Describe(read func(Node)) *Shape {
	shape := &Shape{}
	shape.probeWith(read)
	return shape
}

// probeKinds ends with the mapping, since a reader that keeps a node for later keeps the last.
var probeKinds = []yaml.Kind{yaml.ScalarNode, yaml.SequenceNode, yaml.MappingNode}

func (s *Shape) probe(kind yaml.Kind) Node {
	return Node{file: &File{}, node: &yaml.Node{Kind: kind, Value: "probe"}, shape: s}
}

func (s *Shape) probeWith(read func(Node)) {
	for _, kind := range probeKinds {
		read(s.probe(kind))
	}
}

func (n Node) probeItems() (items []Node) {
	n.shape.Items = &Shape{}
	n.shape.Items.probeWith(func(item Node) { items = append(items, item) })
	return items
}

func (n Node) probePairs(yield func(string, Node) bool) {
	n.shape.Values = &Shape{}
	for _, kind := range probeKinds {
		if !yield("probe", n.shape.Values.probe(kind)) {
			return
		}
	}
}

func (n Node) probeFields(fields Fields) {
	n.shape.Fields = map[string]*Shape{}
	for key, read := range fields {
		n.shape.Fields[key] = Describe(read)
	}
}
