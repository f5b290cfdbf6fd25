package importer

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
)

// A mapping is a part of the job file. It is written here and not by the YAML
// library, which turns a script with one trailing space into a line of escapes.
type mapping struct {
	entries []*entry
	// hasNames is set if the keys are the user's, and keep their order.
	hasNames bool
}

// An entry's value is a string, a []string, a *mapping, or nil for null.
type entry struct {
	key   string
	value any
	// dropped is set if a job file may not have this value, so that it is not written.
	dropped bool
}

var keyOrder = strings.Fields(`name workdir primary task_type framework num_nodes procs_per_node workspace resume resources sbatch_options image mounts
	environment inputs envs secrets setup run roles sweep cpus memory accelerators instance_type`)

// put sets a key, even to nothing.
func (m *mapping) put(key string, value any) {
	m.entries = slices.DeleteFunc(m.entries, func(e *entry) bool { return e.key == key })
	m.entries = append(m.entries, &entry{key: key, value: value})
}

// set sets a key, unless the value is its type's zero.
func (m *mapping) set(key string, value any) {
	switch v := value.(type) {
	case []string:
		if len(v) > 0 {
			m.put(key, v)
		}
	case string, int, bool:
		if v != "" && v != 0 && v != false {
			m.put(key, fmt.Sprint(v))
		}
	}
}

func (m *mapping) find(key string) any {
	if i := slices.IndexFunc(m.entries, func(e *entry) bool { return e.key == key }); i >= 0 {
		return m.entries[i].value
	}
	return nil
}

// at returns the mapping under a key. One that stays empty is not written.
func (m *mapping) at(key string) *mapping {
	child, ok := m.find(key).(*mapping)
	if !ok {
		child = &mapping{hasNames: slices.Contains([]string{"envs", "inputs", "roles", "params"}, key) && !m.hasNames}
		m.put(key, child)
	}
	return child
}

var notInName = text.Pattern(`[^A-Za-z0-9]+`)

// freeName turns s into a name for a role or an input that m does not have yet. If s will not do, it starts from otherwise.
func (m *mapping) freeName(s, otherwise string) string {
	base := strings.ToLower(notInName().ReplaceAllString(s, "_"))
	base = strings.TrimLeft(base, "_0123456789")
	base = strings.TrimRight(base, "_")
	if base == "" || len(base) > 32 || base == "ray" || base == "build" { // sortie's own logs have these two
		base = otherwise
	}
	name := base
	for n := 2; m.find(name) != nil; n++ {
		name = base + strconv.Itoa(n)
	}
	return name
}

// rank is a key's place in keyOrder. Other keys come last.
func rank(key string) int {
	if i := slices.Index(keyOrder, key); i >= 0 {
		return i
	}
	return len(keyOrder)
}

// render returns the YAML, and the entry that each of its lines belongs to.
func (m *mapping) render() (yaml string, owners []*entry) {
	if !m.hasNames {
		slices.SortStableFunc(m.entries, func(a, b *entry) int { return cmp.Compare(rank(a.key), rank(b.key)) })
	}
	var b strings.Builder
	for _, e := range m.entries {
		rest, inner := e.render()
		if e.dropped || rest == "\n" {
			continue
		}
		b.WriteString(oneLine(e.key) + ":" + rest)
		ownLines := strings.Count(rest, "\n") - len(inner)
		owners = append(owners, slices.Repeat([]*entry{e}, ownLines)...)
		owners = append(owners, inner...)
	}
	return b.String(), owners
}

// render returns what follows the key's colon, and the owners of the lines of a nested mapping.
func (e *entry) render() (yaml string, inner []*entry) {
	switch v := e.value.(type) {
	case string:
		return " " + scalar(v), nil
	case []string:
		return list(v), nil
	case *mapping:
		yaml, inner = v.render()
		return "\n" + indent(yaml), inner
	}
	return " null\n", nil
}

var (
	plainScalar = text.Pattern(`^[\w./$][ -~]*$|^-\d+$`)
	notPlain    = text.Pattern(`: | #|[: ]$|^(?i:null)$`)
	plainInList = text.Pattern(`^[\w./+-]+$`)
	lineStart   = text.Pattern(`(?m)^(.)`)
)

func indent(lines string) string { return lineStart().ReplaceAllString(lines, "  $1") }

func isUnprintable(r rune) bool { return !strconv.IsPrint(r) }

// oneLine writes a string on one line, with quotes only where YAML needs them.
func oneLine(s string) string {
	switch {
	case plainScalar().MatchString(s) && !notPlain().MatchString(s):
		return s
	case strings.ContainsFunc(s, isUnprintable):
		return strconv.Quote(s) // YAML has all of Go's escapes
	}
	return "'" + strings.ReplaceAll(s, "'", "''") + "'"
}

// scalar writes a string and the end of its line. One of several lines becomes a block where that keeps it exact.
func scalar(s string) string {
	body, endsLine := strings.CutSuffix(s, "\n")
	needsEscape := func(r rune) bool { return r != '\n' && r != '\t' && isUnprintable(r) }
	fitsBlock := strings.Contains(body, "\n") && strings.TrimSpace(body) == body && !strings.ContainsFunc(body, needsEscape)
	if !fitsBlock {
		return oneLine(s) + "\n"
	}
	if endsLine {
		return "|\n" + indent(body) + "\n"
	}
	return "|-\n" + indent(body) + "\n"
}

// list writes what follows the colon of a key whose value is a list. Simple items share a line.
func list(items []string) string {
	if !slices.ContainsFunc(items, func(s string) bool { return !plainInList().MatchString(s) || oneLine(s) != s }) {
		return " [" + strings.Join(items, ", ") + "]\n"
	}
	var b strings.Builder
	for _, item := range items {
		b.WriteString("- " + scalar(item))
	}
	return "\n" + indent(b.String())
}

func comment(s string) string {
	var b strings.Builder
	for line := range strings.SplitSeq(s, "\n") {
		b.WriteString("# " + strings.Join(strings.FieldsFunc(line, isUnprintable), " ") + "\n")
	}
	return b.String()
}
