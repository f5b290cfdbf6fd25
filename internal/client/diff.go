package client

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/project/files"
	"github.com/sortie/sortie/internal/store/secret"
)

// A Diff is a file's changes as a unified diff, or a few words in its place.
type Diff struct {
	Path string `json:"path"`
	Text string `json:"text"`
}

const diffedFiles, diffBytes = 50, 20 << 10

// diffFrom needs a report of both dossiers to have been made.
func (d *Dossier) diffFrom(ctx context.Context, base *Dossier) []Diff {
	d.mu.Lock()
	defer d.mu.Unlock()
	if diffs, known := d.diffs[base.plan.Snapshot.ID]; known {
		return diffs
	}
	names, err := d.filesChangedFrom(base.frozen)
	if err != nil {
		return []Diff{{"", "its code cannot be read: " + err.Error()}}
	}
	content := func(f frozen, name string) (_ string, isText bool) {
		e, data, whole := f.file(ctx, name)
		if e == nil {
			return "", true
		}
		return string(data) + string(e.Link), whole && utf8.Valid(data) && !slices.Contains(data, 0)
	}
	redactor := secret.NewRedactor(base.plan, d.plan)
	var diffs []Diff
	for _, name := range names[:min(len(names), diffedFiles)] {
		was, wasText := content(base.frozen, name)
		is, isText := content(d.frozen, name)
		diff := Diff{text.Printable(name), "it differs, in what cannot be shown as text"}
		if !wasText || !isText || was == is {
			diffs = append(diffs, diff)
			continue
		}
		was, is = redactor.Text(was), redactor.Text(is)
		if files.IsSecretPath(name) || was == is {
			diff.Text = "it differs, in what looks like a secret"
		} else {
			unified := strings.SplitN(udiff.Unified("a", "b", was, is), "\n", 3)
			diff.Text = fmt.Sprintf("%.*s", diffBytes, unified[len(unified)-1])
		}
		diffs = append(diffs, diff)
	}
	if len(names) > diffedFiles {
		diffs = append(diffs, Diff{"", fmt.Sprintf("and %d more files", len(names)-diffedFiles)})
	}
	d.diffs[base.plan.Snapshot.ID] = diffs
	return diffs
}
