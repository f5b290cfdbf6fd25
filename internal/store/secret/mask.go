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
	// starts has the bytes that some value starts with.
	starts [256]bool
	held   []byte
	// ended is set once no more will be written.
	ended bool
}

func (m *masker) Write(p []byte) (int, error) {
	m.held = append(m.held, p...)
	return len(p), m.pass()
}

func (m *masker) Close() error {
	m.ended = true
	err := m.pass()
	return errors.Join(err, m.w.Close())
}

// pass writes what is held with its values masked, up to where one may be cut off.
func (m *masker) pass() error {
	out := make([]byte, 0, len(m.held))
	rest := m.held
	for len(rest) > 0 {
		if m.starts[rest[0]] {
			length, isCutOff := m.valueAt(rest)
			if isCutOff {
				break
			}
			if length > 0 {
				out = append(out, mask...)
				rest = rest[length:]
				continue
			}
		}
		out = append(out, rest[0])
		rest = rest[1:]
	}
	m.held = append(m.held[:0], rest...)
	_, err := m.w.Write(out)
	return err
}

// valueAt returns the length of the value that data starts with, or 0. isCutOff says that only the next write can tell.
func (m *masker) valueAt(data []byte) (length int, isCutOff bool) {
	for _, value := range m.values {
		if bytes.HasPrefix(data, value) {
			return len(value), false
		}
		if !m.ended && bytes.HasPrefix(value, data) {
			return 0, true
		}
	}
	return 0, false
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
			part = strings.TrimSpace(part)
			if len(part) >= shortestPart {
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
	// shellTrace is how bash's `set -x` quotes a word.
	// escaped is how it quotes one with control characters, as Python's repr does.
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
