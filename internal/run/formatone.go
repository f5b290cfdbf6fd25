package run

import (
	"context"
	"io/fs"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/mirror"
	"github.com/sortie/sortie/internal/store/workspace"
)

// In format 1 each node saved its files under their own names, in work/ or work.<n>/ and in
// outputs/ or outputs.<n>/. Beside each folder lies its listing.
var formatOneListing = text.Pattern(`^((work|outputs)(\.\d+)?)\.json$`)

type formatOneEntry struct {
	mirror.Entry
	Executable bool `json:"executable"`
}

// FormatOneFiles returns the files of a run of format 1, with their paths as a collect has them.
// For any other run the listing is empty.
func FormatOneFiles(ctx context.Context, s store.Store, f Folder) (mirror.Listing, error) {
	stored, err := store.Entries(ctx, s, f.Root())
	if err != nil {
		return mirror.Listing{}, err
	}

	files := map[text.Raw]mirror.Entry{}
	for _, item := range stored {
		match := formatOneListing().FindStringSubmatch(item.Name)
		if match == nil {
			continue
		}
		var listing struct{ Entries []formatOneEntry }
		if err := store.GetJSON(ctx, s, f.Key(item.Name), &listing); err != nil {
			return mirror.Listing{}, err
		}
		for _, old := range listing.Entries {
			e := old.convert(f, match[1])
			// All nodes' outputs make one folder, in which the last to write a path has it.
			if other, taken := files[e.Path]; !taken || e.Modified.After(other.Modified) {
				files[e.Path] = e
			}
		}
	}
	return mirror.ListingOf(files), nil
}

// convert returns the entry as format 2 has it. stored is the name of the folder that holds it.
func (old formatOneEntry) convert(f Folder, stored string) mirror.Entry {
	e := old.Entry
	e.Mode = 0o666
	if old.Executable || e.IsDir {
		e.Mode = fs.ModePerm
	}
	if e.IsFile() {
		e.Key = text.Raw(f.Key(stored)) + "/" + e.Path
	}

	shown := stored
	if strings.HasPrefix(stored, workspace.Outputs) {
		shown = workspace.Outputs
	}
	e.Path = text.Raw(shown) + "/" + e.Path
	return e
}
