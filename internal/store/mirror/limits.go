package mirror

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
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
	// appears reports whether creating one name makes another appear.
	appears := func(made, seen string, create func(name string) error) bool {
		defer os.Remove(filepath.Join(dir.Name(), made)) // dir.Remove needs a call that Wine lacks.
		_ = create(made)
		_, err := dir.Lstat(seen)
		return err == nil
	}
	file := func(name string) error { return dir.WriteFile(name, nil, 0o600) }
	link := func(name string) error { return dir.Symlink("run.json", name) }

	name := safefile.TempName("")
	if !appears(name, name, file) {
		return Limits{} // Nothing can be written here, and the pull will say why.
	}
	return Limits{
		Windows: runtime.GOOS == "windows" || !appears(name+"?", name+"?", file),
		Folds:   appears(name+"a", name+"A", file),
		NoLinks: !appears(name, name, link),
	}
}

// fold returns one spelling for all the names that the filesystem takes for the same.
func (l Limits) fold(name string) string {
	if !l.Folds {
		return name
	}
	return strings.ToLower(strings.ToUpper(norm.NFC.String(name)))
}

// escape writes what cannot be in a name as in a URL.
func (l Limits) escape(name string) string {
	var b strings.Builder
	for i := 0; i < len(name); {
		r, size := utf8.DecodeRuneInString(name[i:])
		isText := r != utf8.RuneError || size > 1
		switch {
		case !isText && (l.Windows || l.Folds), l.Windows && windowsRefuses(name, i):
			fmt.Fprintf(&b, "%%%02X", name[i])
		default:
			b.WriteString(name[i : i+size])
		}
		i += size
	}
	return b.String()
}

var device = text.Pattern(`(?i)^(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\.|$)`)

// windowsRefuses reports whether the byte at i keeps Windows from taking a name.
func windowsRefuses(name string, i int) bool {
	c := name[i]
	switch {
	case c < ' ' || strings.IndexByte(`<>:"\|?*`, c) >= 0:
		return true
	case i == len(name)-1 && (c == '.' || c == ' '):
		return true
	}
	return i == 0 && device().MatchString(name)
}
