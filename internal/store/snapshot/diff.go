package snapshot

import (
	"context"
	"slices"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store"
)

// A Difference turns one snapshot into another. An entry that has changed is in both lists.
type Difference struct {
	Removed, Added []Entry
}

// Diff compares two snapshots. It reads only the pages that differ, so a small edit costs little in a large project.
func Diff(ctx context.Context, s store.Store, from, to plan.Snapshot) (Difference, error) {
	if from.ID == to.ID {
		return Difference{}, nil
	}
	roots, err := readDocuments[root](ctx, s, from.Manifest, to.Manifest)
	if err != nil {
		return Difference{}, err
	}

	pageHash := func(b plan.Blob) string { return b.Hash }
	oldPages := without(roots[0].Pages, roots[1].Pages, pageHash)
	newPages := without(roots[1].Pages, roots[0].Pages, pageHash)
	pages, err := readDocuments[page](ctx, s, slices.Concat(oldPages, newPages)...)
	if err != nil {
		return Difference{}, err
	}

	before := entriesOf(pages[:len(oldPages)])
	after := entriesOf(pages[len(oldPages):])
	return Difference{
		Removed: without(before, after, Entry.ContentID),
		Added:   without(after, before, Entry.ContentID),
	}, nil
}

func entriesOf(pages []page) []Entry {
	var entries []Entry
	for _, pg := range pages {
		entries = append(entries, pg.Entries...)
	}
	return entries
}

// without returns those of all whose key none of the unwanted has.
func without[T any](all, unwanted []T, key func(T) string) []T {
	isUnwanted := map[string]bool{}
	for _, item := range unwanted {
		isUnwanted[key(item)] = true
	}
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return isUnwanted[key(item)] })
}
