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
	// seen is set once it has been looked up.
	seen bool
	// read is set once all of it is accounted for.
	read bool
}

var indentation = text.Pattern(`(?m)^[ \t]+`)

func (c *conversion) parseYAML(source string) (*value, error) {
	file, err := parseWithTabs(c.file, source)
	if err != nil {
		return nil, err
	}
	root := c.valueOf("", file.Root())
	root.seen = true
	for _, p := range file.Problems { // such as a repeated key, which other tools put up with
		c.lose(noLine, "line %s", strings.TrimPrefix(p.Message, c.file+":"))
	}
	return root, nil
}

// parseWithTabs also reads a file that is indented with tabs, which YAML forbids and editors insert.
func parseWithTabs(name, source string) (*yamlfile.File, error) {
	file, err := yamlfile.Parse(name, []byte(source))
	if err == nil || !strings.Contains(source, "\t") {
		return file, err
	}
	for _, width := range []int{2, 4, 8} {
		spaced := indentation().ReplaceAllStringFunc(source, func(s string) string {
			return strings.ReplaceAll(s, "\t", strings.Repeat(" ", width))
		})
		if file, err := yamlfile.Parse(name, []byte(spaced)); err == nil {
			return file, nil
		}
	}
	return nil, err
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

// has reports whether a mapping has any of these keys, without counting it as seen.
func (v *value) has(keys ...string) bool {
	return v != nil && slices.ContainsFunc(v.children, func(child *value) bool { return slices.Contains(keys, child.key) })
}

// sameKey ignores case and underscores, since Google's APIs take scale_tier as well as scaleTier.
func sameKey(a, b string) bool {
	return strings.EqualFold(strings.ReplaceAll(a, "_", ""), strings.ReplaceAll(b, "_", ""))
}

// get returns the value at a path of keys, and marks the way to it as seen.
func (v *value) get(keys ...string) *value {
	if v == nil || len(keys) == 0 {
		return v
	}
	for _, child := range v.children {
		if v.isList && child.get(keys[0]) != nil { // some write a mapping as a list of pairs
			child.seen = true
			return child.get(keys...)
		}
		if !child.isNull && sameKey(child.key, keys[0]) {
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

// text reads a scalar whose value is needed now, so that a variable in it is an error.
func (v *value) text() string {
	v.refuseVariables()
	return strings.TrimSpace(v.literal())
}

// refuseVariables makes the import fail if a scalar has a variable that nothing will expand.
func (v *value) refuseVariables() {
	if name := variable().FindString(v.literal()); name != "" {
		const message = "%s:%d: %s has the unexpanded variable %s"
		v.c.errors.Add(problem.Errorf(problem.UnexpandedVariable, message, v.c.file, v.line, v.path, name).WithFix(expandFirst))
	}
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
	const longestShown = 60
	v.skip()
	if v == nil || v.isEmpty() {
		return
	}
	what := v.path
	shown := []rune(strings.TrimSpace(v.scalar))
	if len(shown) > 0 && len(shown) <= longestShown && !secretKey().MatchString(v.path) {
		what += " (" + string(shown) + ")"
	}
	v.c.lose(v.line, "%s: %s", what, why)
}

func (v *value) dropAll(why string, keys ...string) {
	for _, key := range keys {
		v.get(key).drop(why)
	}
}

// secretKey matches the keys whose values must not be copied into a comment.
var secretKey = text.Pattern(`(?i)secret|passw|token|key|credential`)

// isEmpty reports whether a value says nothing. A switch of sbatch says something by being there.
func (v *value) isEmpty() bool {
	if v.scalar != "" || strings.HasPrefix(v.path, "-") {
		return false
	}
	return !slices.ContainsFunc(v.children, func(child *value) bool { return !child.isEmpty() })
}

// listUnread lists the largest parts that nothing read.
func (v *value) listUnread() {
	if v.read {
		return
	}
	if !v.seen || v.children == nil {
		v.drop("sortie has nothing like it")
		return
	}
	for _, child := range v.children {
		child.listUnread()
	}
}
