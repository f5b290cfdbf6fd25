package mirror

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
)

// A Namer gives the entries of one folder names that it can hold, and no two the same.
type Namer struct {
	Limits
	// Renamed lists each file or folder whose own name had to change, as "old as new".
	Renamed []string
	// Unlinked lists the links that were left out.
	Unlinked []string

	// given has the name that each original path has got, and taken has those names, folded.
	given map[string]string
	taken map[string]bool
}

// Fit returns a listing whose entries say under which name they are to be pulled.
func (n *Namer) Fit(l Listing) Listing {
	if n.Limits == (Limits{}) {
		return l
	}
	if n.given == nil {
		n.given = map[string]string{".": "."}
		n.taken = map[string]bool{}
	}

	// The entries are named in order, so that every collect of the same files gives the same names.
	var fitted Listing
	for _, e := range slices.SortedFunc(slices.Values(l.Entries), comparePaths) {
		if e.Link != "" && n.NoLinks {
			n.Unlinked = append(n.Unlinked, e.Name()+" -> "+string(e.Link))
			continue
		}
		e.As = n.give(e.Name())
		fitted.Entries = append(fitted.Entries, e)
	}
	for i, e := range fitted.Entries {
		if e.Link != "" {
			fitted.Entries[i].Link = n.relink(e)
		}
	}
	return fitted
}

// relink returns what a link must say to reach its target, now that either may have been renamed.
func (n *Namer) relink(e Entry) text.Raw {
	target := path.Join(path.Dir(string(e.Path)), string(e.Link))
	given, isListed := n.given[target]
	reached := path.Join(path.Dir(e.As), string(e.Link))
	if !isListed || given == reached {
		return e.Link
	}
	relative, _ := filepath.Rel(path.Dir(e.As), given) // Both are relative, so this cannot fail.
	return text.Raw(filepath.ToSlash(relative))
}

// give returns the name for a path, and names the folders above it too.
func (n *Namer) give(name string) string {
	if given, ok := n.given[name]; ok {
		return given
	}
	// A name that leads out stays as it is, so that the pull refuses it.
	if !fs.ValidPath(strings.ToValidUTF8(name, "_")) {
		return name
	}

	folder := n.give(path.Dir(name))
	own := path.Base(name)
	base := n.escape(own)
	for len(base) > longestName || n.taken[n.fold(path.Join(folder, base))] {
		base = distinguish(base, own)
	}

	given := path.Join(folder, base)
	n.given[name] = given
	n.taken[n.fold(given)] = true
	if base != own {
		n.Renamed = append(n.Renamed, name+" as "+given)
	}
	return given
}

const longestName = 255

// distinguish adds a mark of the original name, ahead of the extension.
func distinguish(base, original string) string {
	extension := path.Ext(base)
	if len(extension) > 16 {
		extension = ""
	}
	stem := strings.TrimSuffix(base, extension)
	// The stem leaves room for the mark and the extension. The cut may fall inside a character.
	stem = strings.ToValidUTF8(stem[:min(len(stem), longestName-32)], "")
	sum := sha256.Sum256([]byte(base + original))
	return fmt.Sprintf("%s~%x%s", stem, sum[:3], extension)
}
