package secret

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
)

const mask = "***"

// Mask returns a writer to w that hides the values, even one that is split
// between writes. It holds back only what may be the start of one. Close passes
// that on, and closes w.
func (v Values) Mask(w io.WriteCloser) io.WriteCloser {
	if len(v) == 0 {
		return w
	}
	m := &masker{w: w}
	for _, form := range formsOf(text.Convert[string](slices.Collect(maps.Values(v)))) {
		m.values = append(m.values, []byte(form))
		m.starts[form[0]] = true
	}
	return m
}

type masker struct {
	w      io.WriteCloser
	values [][]byte
	starts [256]bool
	held   []byte
}

func (m *masker) Write(p []byte) (int, error) {
	m.held = append(m.held, p...)
	return len(p), m.pass(false)
}

func (m *masker) Close() error { return errors.Join(m.pass(true), m.w.Close()) }

func (m *masker) pass(final bool) error {
	out, rest := make([]byte, 0, len(m.held)), m.held
scan:
	for len(rest) > 0 {
		for i := 0; m.starts[rest[0]] && i < len(m.values); i++ {
			if after, found := bytes.CutPrefix(rest, m.values[i]); found {
				out, rest = append(out, mask...), after
				continue scan
			}
			if !final && bytes.HasPrefix(m.values[i], rest) {
				break scan
			}
		}
		out, rest = append(out, rest[0]), rest[1:]
	}
	m.held = append(m.held[:0], rest...)
	_, err := m.w.Write(out)
	return err
}

// A part of a value is masked on its own if it is at least this long.
const shortestPart = 8

// formsOf returns the ways in which programs print some values. The longest come first, since one may start with another.
func formsOf(values []string) (forms []string) {
	for _, value := range values {
		plain := []string{value, strings.TrimSpace(value)}
		// A program may print the password of an address alone, or the lines of a key in a way of its own.
		parts := append(tokensInURLs(value), strings.Split(value, "\n")...)
		for _, match := range urlPassword().FindAllStringSubmatch(value, -1) {
			parts = append(parts, match[2])
		}
		for _, part := range parts {
			if part = strings.TrimSpace(part); len(part) >= shortestPart {
				plain = append(plain, part)
			}
		}
		for _, s := range plain {
			forms = append(forms, spellings(s)...)
		}
	}
	forms = slices.DeleteFunc(forms, func(form string) bool { return form == "" })
	slices.SortFunc(forms, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	return slices.Compact(forms)
}

var (
	// shellTrace is how bash's `set -x` quotes a word, and escaped how it quotes one with control characters, as Python's repr does.
	shellTrace = strings.NewReplacer("'", `'\''`)
	escaped    = strings.NewReplacer(`\`, `\\`, "'", `\'`, "\n", `\n`, "\r", `\r`, "\t", `\t`)
	// Python's shlex.quote has a way of its own.
	shlexQuoted = strings.NewReplacer("'", `'"'"'`)
	// Only Go escapes these in JSON.
	unescapeHTML = strings.NewReplacer(`\u003c`, "<", `\u003e`, ">", `\u0026`, "&")
)

// spellings returns s as it is, and as a shell, an address and JSON have it.
func spellings(s string) []string {
	quoted, _ := json.Marshal(s) // A string always can be.
	inJSON := string(quoted[1 : len(quoted)-1])
	inQuery := url.QueryEscape(s)
	inPath := strings.ReplaceAll(inQuery, "+", "%20")
	return []string{
		s, shellTrace.Replace(s), escaped.Replace(s), shlexQuoted.Replace(s),
		inQuery, inPath, strings.ReplaceAll(inPath, "%2F", "/"),
		inJSON, unescapeHTML.Replace(inJSON),
	}
}
