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
	key     string
	value   any
	dropped bool
}

var keyOrder = strings.Fields(`name workdir primary task_type framework num_nodes procs_per_node workspace resume resources image mounts
	environment inputs envs secrets setup run roles sweep cpus memory accelerators instance_type`)

// put sets a key, even to nothing.
func (m *mapping) put(key string, value any) {
	m.entries = append(slices.DeleteFunc(m.entries, func(e *entry) bool { return e.key == key }), &entry{key: key, value: value})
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

// freeName makes of s a name for a role or an input that m does not have yet.
func (m *mapping) freeName(s, otherwise string) string {
	base := strings.ToLower(strings.TrimLeft(strings.TrimRight(notInName().ReplaceAllString(s, "_"), "_"), "_0123456789"))
	if base == "" || len(base) > 32 || base == "ray" || base == "build" { // sortie's own logs have these two
		base = otherwise
	}
	name := base
	for n := 2; m.find(name) != nil; n++ {
		name = base + strconv.Itoa(n)
	}
	return name
}

// render returns the YAML, and the entry that each of its lines belongs to.
func (m *mapping) render() (yaml string, owners []*entry) {
	var b strings.Builder
	rank := func(e *entry) uint { return uint(slices.Index(keyOrder, e.key)) } // -1 comes last
	if !m.hasNames {
		slices.SortStableFunc(m.entries, func(a, b *entry) int { return cmp.Compare(rank(a), rank(b)) })
	}
	for _, e := range m.entries {
		rest, inner := " null\n", []*entry(nil)
		switch v := e.value.(type) {
		case string:
			rest = " " + scalar(v)
		case []string:
			rest = list(v)
		case *mapping:
			rest, inner = v.render()
			rest = "\n" + indent(rest)
		}
		if e.dropped || rest == "\n" {
			continue
		}
		b.WriteString(oneLine(e.key) + ":" + rest)
		owners = append(append(owners, slices.Repeat([]*entry{e}, strings.Count(rest, "\n")-len(inner))...), inner...)
	}
	return b.String(), owners
}

var (
	plainScalar = text.Pattern(`^[\w./$][ -~]*$|^-\d+$`)
	notPlain    = text.Pattern(`: | #|[: ]$|^(?i:null)$`)
	plainInList = text.Pattern(`^[\w./+-]+$`)
	lineStart   = text.Pattern(`(?m)^(.)`)
)

func indent(lines string) string { return lineStart().ReplaceAllString(lines, "  $1") }

func isUnprintable(r rune) bool { return !strconv.IsPrint(r) }

func oneLine(s string) string {
	switch {
	case plainScalar().MatchString(s) && !notPlain().MatchString(s):
		return s
	case strings.ContainsFunc(s, isUnprintable):
		return strconv.Quote(s) // YAML has all of Go's escapes
	}
	return "'" + strings.ReplaceAll(s, "'", "''") + "'"
}

func scalar(s string) string {
	body, endsLine := strings.CutSuffix(s, "\n")
	if !strings.Contains(body, "\n") || strings.TrimSpace(body) != body || strings.ContainsFunc(body, func(r rune) bool { return r != '\n' && r != '\t' && isUnprintable(r) }) {
		return oneLine(s) + "\n"
	}
	if endsLine {
		return "|\n" + indent(body) + "\n"
	}
	return "|-\n" + indent(body) + "\n"
}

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
