package mirror

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/sortie/sortie/internal/lib/safefile"
	"github.com/sortie/sortie/internal/lib/text"
)

// Limits is what a filesystem cannot hold, though a job's could.
type Limits struct {
	// Windows refuses some characters, a final dot or space, and the names of devices.
	Windows bool
	// Folds takes names that differ only in case, or in how an accent is spelt, for one.
	Folds   bool
	NoLinks bool
}

// LimitsOf finds a folder's limits by trying: a Linux laptop may have an exFAT disk, and a Mac one that minds case.
func LimitsOf(dir *os.Root) Limits {
	name := safefile.TempName("")
	// holds reports whether making one name makes another appear.
	holds := func(made, seen string, create func(name string) error) bool {
		defer os.Remove(filepath.Join(dir.Name(), made)) // dir.Remove needs a call that Wine lacks
		_ = create(made)
		_, err := dir.Lstat(seen)
		return err == nil
	}
	file := func(name string) error { return dir.WriteFile(name, nil, 0o600) }
	if !holds(name, name, file) { // the pull will say why
		return Limits{}
	}
	return Limits{
		Windows: runtime.GOOS == "windows" || !holds(name+"?", name+"?", file),
		Folds:   holds(name+"a", name+"A", file),
		NoLinks: !holds(name, name, func(name string) error { return dir.Symlink("run.json", name) }),
	}
}

// A Namer gives the entries of one folder names that it can hold, and no two the same.
type Namer struct {
	Limits
	// Renamed lists each file or folder whose own name had to change, as "old as new".
	Renamed []string
	// Unlinked lists the links that were left out.
	Unlinked []string

	given map[string]string
	taken map[string]bool
}

// Fit returns a listing whose entries say under which name they are to be pulled.
func (n *Namer) Fit(l Listing) (fitted Listing) {
	if n.Limits == (Limits{}) {
		return l
	}
	if n.given == nil {
		n.given, n.taken = map[string]string{".": "."}, map[string]bool{}
	}
	// In order, so that every collect of the same files gives the same names.
	for _, e := range slices.SortedFunc(slices.Values(l.Entries), func(a, b Entry) int { return cmp.Compare(a.Path, b.Path) }) {
		if e.Link != "" && n.NoLinks {
			n.Unlinked = append(n.Unlinked, e.Name()+" -> "+string(e.Link))
			continue
		}
		e.As = n.give(e.Name())
		fitted.Entries = append(fitted.Entries, e)
	}
	for i, e := range fitted.Entries {
		target := path.Join(path.Dir(string(e.Path)), string(e.Link))
		if given, listed := n.given[target]; e.Link != "" && listed && given != path.Join(path.Dir(e.As), string(e.Link)) {
			relative, _ := filepath.Rel(path.Dir(e.As), given) // both are relative
			fitted.Entries[i].Link = text.Raw(filepath.ToSlash(relative))
		}
	}
	return fitted
}

func (n *Namer) give(name string) string {
	// The pull refuses a name that leads out.
	if given, ok := n.given[name]; ok || !fs.ValidPath(strings.ToValidUTF8(name, "_")) {
		return cmp.Or(given, name)
	}
	folder, own := n.give(path.Dir(name)), path.Base(name)
	base := n.escape(own)
	for len(base) > longestName || n.taken[n.fold(path.Join(folder, base))] {
		base = distinguish(base, own)
	}
	given := path.Join(folder, base)
	if n.given[name], n.taken[n.fold(given)] = given, true; base != own {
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
	stem, sum := strings.TrimSuffix(base, extension), sha256.Sum256([]byte(base+original))
	return fmt.Sprintf("%s~%x%s", strings.ToValidUTF8(stem[:min(len(stem), longestName-32)], ""), sum[:3], extension)
}

func (l Limits) fold(name string) string {
	if !l.Folds {
		return name
	}
	return strings.ToLower(strings.ToUpper(norm.NFC.String(name)))
}

var device = text.Pattern(`(?i)^(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\.|$)`)

// escape writes what cannot be in a name as in a URL.
func (l Limits) escape(name string) string {
	var b strings.Builder
	for i := 0; i < len(name); {
		r, size := utf8.DecodeRuneInString(name[i:])
		notText := r == utf8.RuneError && size == 1 && (l.Windows || l.Folds)
		refused := r < ' ' || strings.ContainsRune(`<>:"\|?*`, r) || i == len(name)-1 && (r == '.' || r == ' ') || i == 0 && device().MatchString(name)
		if notText || l.Windows && refused {
			fmt.Fprintf(&b, "%%%02X", name[i])
		} else {
			b.WriteString(name[i : i+size])
		}
		i += size
	}
	return b.String()
}
