package report

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/project/files"
	"github.com/sortie/sortie/internal/store/secret"
)

// A Diff is a file's changes as a unified diff, or a few words in its place.
type Diff struct {
	Path string `json:"path"`
	Text string `json:"text"`
}

// A report shows the changes of at most this many files, and this many bytes of each.
const (
	diffedFiles = 50
	diffBytes   = 20 << 10
)

// diffFrom returns how the run's code differs from that of another.
func (r *reader) diffFrom(ctx context.Context, other *reader) []Diff {
	diffs, err := r.readDiffs(ctx, other)
	if err != nil {
		return []Diff{{Text: "its code cannot be read: " + err.Error()}}
	}
	return diffs
}

func (r *reader) readDiffs(ctx context.Context, other *reader) ([]Diff, error) {
	base, err := other.source(ctx)
	if err != nil {
		return nil, err
	}
	own, err := r.source(ctx)
	if err != nil {
		return nil, err
	}
	r.diffing.Lock()
	defer r.diffing.Unlock()
	if diffs, isKnown := r.diffs[base.Plan.Snapshot.ID]; isKnown {
		return diffs, nil
	}
	names, err := own.FilesChangedFrom(base.Stored)
	if err != nil {
		return nil, err
	}

	// What is kept must outlast the request that first asked for it.
	ctx = context.WithoutCancel(ctx)
	var diffs []Diff
	for _, name := range names[:min(len(names), diffedFiles)] {
		diffs = append(diffs, Diff{Path: text.Printable(name), Text: diffFile(ctx, base.Stored, own.Stored, name)})
	}
	if len(names) > diffedFiles {
		diffs = append(diffs, Diff{Text: fmt.Sprintf("and %d more files", len(names)-diffedFiles)})
	}
	r.diffs[base.Plan.Snapshot.ID] = diffs
	return diffs, nil
}

// diffFile describes how a file that differs between two runs has changed.
func diffFile(ctx context.Context, from, to *client.Stored, name string) string {
	before, wasText := textOf(ctx, from, name)
	after, isText := textOf(ctx, to, name)
	if !wasText || !isText || before == after {
		return "it differs, in what cannot be shown as text"
	}

	redactor := secret.NewRedactor(from.Plan, to.Plan)
	before = redactor.Text(before)
	after = redactor.Text(after)
	if files.IsSecretPath(name) || before == after {
		return "it differs, in what looks like a secret"
	}

	// The first two lines only name the files.
	parts := strings.SplitN(udiff.Unified("a", "b", before, after), "\n", 3)
	return fmt.Sprintf("%.*s", diffBytes, parts[len(parts)-1])
}

// textOf returns a file of a run's code, and whether it can be shown as text. One that the run lacks is empty.
func textOf(ctx context.Context, stored *client.Stored, name string) (content string, isText bool) {
	file, exists := stored.CodeFile(ctx, name)
	if !exists {
		return "", true
	}
	isText = file.IsWhole && utf8.Valid(file.Content) && !slices.Contains(file.Content, 0)
	return string(file.Content) + string(file.Link), isText
}
