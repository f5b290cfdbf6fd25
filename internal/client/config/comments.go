package config

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// carryComments gives the comments of a key's old value to its new one.
// Those that have lost their line go above the key.
func carryComments(key, old, value *yaml.Node) {
	value.HeadComment = old.HeadComment
	key.FootComment = joinComments(old.FootComment, key.FootComment)

	beside := strings.TrimSpace(key.LineComment + " " + old.LineComment)
	isOnKeysLine := value.Kind == yaml.ScalarNode || value.Style&yaml.FlowStyle != 0
	if isOnKeysLine {
		key.LineComment = ""
		value.LineComment = beside
	} else {
		key.LineComment = beside
	}

	if old.Kind != yaml.MappingNode {
		for _, item := range old.Content {
			key.HeadComment = joinComments(key.HeadComment, allComments(item))
		}
		return
	}
	for pair := range slices.Chunk(old.Content, 2) {
		oldKey, oldValue := pair[0], pair[1]
		at := keyIndex(value, oldKey.Value)
		if at < 0 {
			key.HeadComment = joinComments(key.HeadComment, allComments(oldKey), allComments(oldValue))
			continue
		}
		value.Content[at] = oldKey
		carryComments(oldKey, oldValue, value.Content[at+1])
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
