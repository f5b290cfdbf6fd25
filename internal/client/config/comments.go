package config

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// carryComments gives the comments of a key's old value to its new one.
// Those that have lost their line go above the key.
func carryComments(key, old, value *yaml.Node) {
	value.HeadComment, key.FootComment = old.HeadComment, joinComments(old.FootComment, key.FootComment)
	beside := strings.TrimSpace(key.LineComment + " " + old.LineComment)
	if value.Kind == yaml.ScalarNode || value.Style&yaml.FlowStyle != 0 {
		key.LineComment, value.LineComment = "", beside
	} else {
		key.LineComment = beside
	}
	for i := 0; i < len(old.Content); i++ {
		child := old.Content[i]
		if at := keyIndex(value, child.Value); at >= 0 && old.Kind == yaml.MappingNode && i%2 == 0 {
			i++
			value.Content[at] = child
			carryComments(child, old.Content[i], value.Content[at+1])
		} else {
			key.HeadComment = joinComments(key.HeadComment, allComments(child))
		}
	}
}

// leaveComments keeps the comments above and below the key at i, which is about to be removed:
// they may be a heading, or a target that is commented out.
func leaveComments(root, mapping *yaml.Node, i int) {
	key := mapping.Content[i]
	around := joinComments(key.HeadComment, key.FootComment)
	switch {
	case i+2 < len(mapping.Content):
		next := mapping.Content[i+2]
		next.HeadComment = joinComments(around, next.HeadComment)
	case i > 0:
		previous := mapping.Content[i-2]
		previous.FootComment = joinComments(previous.FootComment, around)
	default:
		last := root.Content[len(root.Content)-2]
		last.FootComment = joinComments(last.FootComment, around)
	}
}

func allComments(n *yaml.Node) string {
	comments := []string{n.HeadComment, n.LineComment}
	for _, child := range n.Content {
		comments = append(comments, allComments(child))
	}
	return joinComments(append(comments, n.FootComment)...)
}

func joinComments(comments ...string) string {
	return strings.Join(slices.DeleteFunc(comments, func(c string) bool { return c == "" }), "\n")
}
