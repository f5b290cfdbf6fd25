// Package mirror lists the files of a folder, and writes listed files from a store into another.
package mirror

import (
	"cmp"
	"io/fs"
	"iter"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/sortie/sortie/internal/lib/text"
)

// An Entry is a file, a link or a folder.
type Entry struct {
	Path     text.Raw  `json:"path"`
	Size     int64     `json:"size,omitempty"`
	Modified time.Time `json:"modified,omitzero"`
	// Changed is the inode's change time, which no program can set back.
	Changed time.Time `json:"changed,omitzero"`
	// Mode holds the permission bits.
	Mode  fs.FileMode `json:"mode,omitempty"`
	Link  text.Raw    `json:"link,omitempty"`
	IsDir bool        `json:"dir,omitempty"`
	// Hash is that of a file's content, if anyone has read it. See snapshot.HashContent.
	Hash string `json:"hash,omitempty"`
	Content
	// Node is the number of the node that wrote it, if it was saved to a bucket.
	Node int `json:"node,omitempty"`

	// Inode tells a file that was rewritten from one that was replaced.
	Inode uint64 `json:"-"`
	// As, if set, is the path under which Pull writes the entry.
	As string `json:"-"`
}

// Content says where a store holds a file's bytes.
type Content struct {
	Key text.Raw `json:"key,omitempty"`
	// Packed is set if the value holds other files too. This one's bytes then start at Offset.
	Packed bool  `json:"packed,omitempty"`
	Offset int64 `json:"offset,omitempty"`
}

// Name is the path under which Pull writes the entry.
func (e Entry) Name() string { return cmp.Or(e.As, string(e.Path)) }

// IsFile reports whether the entry has content.
func (e Entry) IsFile() bool { return !e.IsDir && e.Link == "" }

// IsExecutable reports whether the file's owner may run it.
func (e Entry) IsExecutable() bool { return e.Mode&0o100 != 0 }

// Same reports whether the filesystem says the same of two entries.
func (e Entry) Same(other Entry) bool {
	return e.IsDir == other.IsDir && e.Link == other.Link && e.Size == other.Size && e.Mode == other.Mode &&
		e.Modified.Equal(other.Modified) && e.Changed.Equal(other.Changed)
}

// A Listing is entries in order of path.
type Listing struct {
	Entries []Entry `json:"entries"`
}

// ListingOf returns the listing of entries that are kept by path.
func ListingOf(entries map[text.Raw]Entry) Listing {
	return Listing{Entries: slices.SortedFunc(maps.Values(entries), comparePaths)}
}

func comparePaths(a, b Entry) int { return cmp.Compare(a.Path, b.Path) }

// ByPath returns the entries by their paths.
func (l Listing) ByPath() map[text.Raw]Entry {
	entries := make(map[text.Raw]Entry, len(l.Entries))
	for _, e := range l.Entries {
		entries[e.Path] = e
	}
	return entries
}

// Where returns the entries for which keep is true.
func (l Listing) Where(keep func(Entry) bool) Listing {
	var kept Listing
	for _, e := range l.Entries {
		if keep(e) {
			kept.Entries = append(kept.Entries, e)
		}
	}
	return kept
}

// Totals counts the files and links, and their bytes.
func (l Listing) Totals() (files int, bytes int64) {
	for _, e := range l.Entries {
		if !e.IsDir {
			files++
			bytes += e.Size
		}
	}
	return files, bytes
}

// WithFolders adds the folders that hold entries and are not listed. Each gets the time of the newest thing in it.
func (l Listing) WithFolders() Listing {
	listed := l.ByPath()
	added := map[text.Raw]Entry{}
	for _, e := range l.Entries {
		for parent := range Parents(e.Path) {
			if _, ok := listed[parent]; ok {
				continue
			}
			if folder, ok := added[parent]; ok && !e.Modified.After(folder.Modified) {
				continue
			}
			added[parent] = Entry{Path: parent, IsDir: true, Mode: fs.ModePerm, Modified: e.Modified, Changed: e.Changed}
		}
	}
	maps.Copy(listed, added)
	return ListingOf(listed)
}

// WithoutOrphans leaves out the entries that lie below a file or a link.
func (l Listing) WithoutOrphans() Listing {
	entries := l.ByPath()
	return l.Where(func(e Entry) bool { return !IsBelowFile(e.Path, entries) })
}

// IsBelowFile reports whether some folder of a path is listed as a file or a link.
func IsBelowFile(name text.Raw, entries map[text.Raw]Entry) bool {
	for parent := range Parents(name) {
		if e, listed := entries[parent]; listed && !e.IsDir {
			return true
		}
	}
	return false
}

// Parents yields the folders above a path, the nearest first.
func Parents(name text.Raw) iter.Seq[text.Raw] {
	return func(yield func(text.Raw) bool) {
		for dir := path.Dir(string(name)); dir != "." && dir != "/"; dir = path.Dir(dir) {
			if !yield(text.Raw(dir)) {
				return
			}
		}
	}
}
