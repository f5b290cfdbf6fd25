package importer

import (
	"slices"
	"strconv"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/yamlfile"
)

// A value is a part of the source: a YAML node, or an option of sbatch. It
// remembers being read, so that all that no converter read can be listed. A nil
// value is a missing one, and reads as empty.
type value struct {
	c         *conversion
	key, path string
	line      int
	scalar    string
	children  []*value
	isList    bool
	isNull    bool
	// seen is set once it has been looked up, and read once all of it is accounted for.
	seen, read bool
}

var indentation = text.Pattern(`(?m)^[ \t]+`)

func (c *conversion) parseYAML(source string) (*value, error) {
	file, err := yamlfile.Parse(c.file, []byte(source))
	for width := 2; err != nil && width <= 8 && strings.Contains(source, "\t"); width *= 2 { // YAML forbids tabs, and editors insert them
		spaced := indentation().ReplaceAllStringFunc(source, func(s string) string { return strings.ReplaceAll(s, "\t", strings.Repeat(" ", width)) })
		if retried, retryErr := yamlfile.Parse(c.file, []byte(spaced)); retryErr == nil {
			file, err = retried, nil
		}
	}
	if err != nil {
		return nil, err
	}
	root := c.valueOf("", file.Root())
	root.seen = true
	for _, p := range file.Problems { // such as a repeated key, which other tools put up with
		c.lose(0, "line %s", strings.TrimPrefix(p.Message, c.file+":"))
	}
	return root, nil
}

func (c *conversion) valueOf(key string, n yamlfile.Node) *value {
	line, path, _ := strings.Cut(strings.TrimPrefix(n.Where(), c.file+":"), ": ")
	v := &value{c: c, key: key, path: path, isList: n.IsList(), isNull: n.IsNull()}
	v.line, _ = strconv.Atoi(line)
	switch {
	case v.isList:
		for _, item := range n.Items() {
			v.children = append(v.children, c.valueOf("", item))
		}
	case n.IsMapping():
		for key, child := range n.Pairs() {
			v.children = append(v.children, c.valueOf(key, child))
		}
	case !v.isNull:
		v.scalar = n.Text()
	}
	return v
}

func (v *value) has(keys ...string) bool {
	return v != nil && slices.ContainsFunc(v.children, func(child *value) bool { return slices.Contains(keys, child.key) })
}

// get follows keys. Google's APIs take scale_tier as well as scaleTier, so neither case nor _ matters.
func (v *value) get(keys ...string) *value {
	if v == nil || len(keys) == 0 {
		return v
	}
	for _, child := range v.children {
		if v.isList && child.get(keys[0]) != nil { // some write a mapping as a list of pairs
			child.seen = true
			return child.get(keys...)
		}
		if !child.isNull && strings.EqualFold(strings.ReplaceAll(child.key, "_", ""), strings.ReplaceAll(keys[0], "_", "")) {
			child.seen = true
			return child.get(keys[1:]...)
		}
	}
	return nil
}

// items returns a list's items or a mapping's values. A scalar counts as a list of one.
func (v *value) items() []*value {
	switch {
	case v == nil:
		return nil
	case v.scalar != "":
		return []*value{v}
	}
	for _, child := range v.children {
		child.seen = true
	}
	return v.children
}

// literal reads a scalar in which a dollar means no mistake, such as a script.
func (v *value) literal() string {
	if v == nil || v.children != nil {
		return ""
	}
	v.read = true
	return v.scalar
}

func (v *value) literals() (all []string) {
	for _, item := range v.items() {
		all = append(all, item.literal())
	}
	return all
}

var variable = text.Pattern(`\$\{[A-Za-z_][^}\n]*\}|\$[A-Z_][A-Z0-9_]+\b`)

// text reads a scalar whose value is needed now.
func (v *value) text() string {
	s := strings.TrimSpace(v.literal())
	if name := variable().FindString(s); name != "" {
		v.c.errors.Add(problem.Errorf(problem.UnexpandedVariable, "%s:%d: %s has the unexpanded variable %s", v.c.file, v.line, v.path, name).WithFix(expandFirst))
	}
	return s
}

func (v *value) isTrue() bool {
	return slices.Contains([]string{"true", "yes", "on"}, strings.ToLower(v.text()))
}

// count reads a whole number, or gives otherwise.
func (v *value) count(otherwise int) int {
	s := v.text()
	n, err := strconv.ParseUint(strings.TrimSuffix(s, ".0"), 10, 24)
	if err == nil {
		return int(n)
	}
	if s != "" {
		v.drop("it is not a whole number")
	}
	return otherwise
}

// skip accounts for a value that says what sortie does anyway.
func (v *value) skip() {
	if v != nil {
		v.read = true
	}
}

// drop lists a value as not carried over, unless it is empty.
func (v *value) drop(why string) {
	if v.skip(); v != nil && !v.isEmpty() {
		what := v.path
		if shown := []rune(strings.TrimSpace(v.scalar)); len(shown) > 0 && len(shown) <= 60 && !secretKey().MatchString(v.path) {
			what += " (" + string(shown) + ")"
		}
		v.c.lose(v.line, "%s: %s", what, why)
	}
}

func (v *value) dropAll(why string, keys ...string) {
	for _, key := range keys {
		v.get(key).drop(why)
	}
}

// secretKey matches the keys whose values must not be copied into a comment.
var secretKey = text.Pattern(`(?i)secret|passw|token|key|credential`)

// isEmpty is false for a switch of sbatch, which says something by being there.
func (v *value) isEmpty() bool {
	return v.scalar == "" && !strings.HasPrefix(v.path, "-") && !slices.ContainsFunc(v.children, func(child *value) bool { return !child.isEmpty() })
}

// listUnread lists the largest parts that nothing read.
func (v *value) listUnread() {
	switch {
	case v.read:
	case v.seen && v.children != nil:
		for _, child := range v.children {
			child.listUnread()
		}
	default:
		v.drop("sortie has nothing like it")
	}
}
