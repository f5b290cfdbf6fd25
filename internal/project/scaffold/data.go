package scaffold

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/project/files"
	"github.com/sortie/sortie/internal/store/snapshot"
)

// A folder of this size is better sent as an input than in each run's copy of the project.
const (
	largeBytes = 100 * units.MB
	largeFiles = 10_000
)

// A dataFolder lies at the top of the project. why completes "which ...".
type dataFolder struct{ name, why string }

// scanApartFromData scans again for as long as it finds data, since a scan gives
// up inside a folder of very many files and misses all that comes after.
func scanApartFromData(ctx context.Context, o files.Options) (*files.Tree, []dataFolder) {
	var all []dataFolder
	for {
		tree, before := files.Scan(ctx, o), len(all)
		entries, _ := os.ReadDir(o.Dir) // the scan has reported any fault
		for _, entry := range entries {
			if name := entry.Name(); isText(name) && !slices.Contains(o.Inputs, name) {
				if why := whyData(tree, name); why != "" {
					all, o.Inputs = append(all, dataFolder{name, why}), append(o.Inputs, name)
				}
			}
		}
		if len(all) == before {
			return tree, all
		}
	}
}

// writtenName matches folders that a job probably writes into, which an input would forbid.
var writtenName = text.Pattern(`(?i)^\.|(^|[_-])(out|outputs?|checkpoints?|ckpts?|runs|mlruns|logs?|results?|models?|experiments?|cache|wandb|build|dist)([_-]|$)`)

// whyData says why a name at the top of the project should be an input, or returns "".
func whyData(tree *files.Tree, name string) string {
	entries, _ := os.ReadDir(filepath.Join(tree.Dir, name)) // a file has none
	entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool { return strings.HasPrefix(e.Name(), ".") || e.Name() == "__pycache__" })
	if len(entries) == 0 || writtenName().MatchString(name) { // an empty data folder awaits a download
		return ""
	}
	var bytes int64
	count, hasScripts, leaves := 0, false, false
	for _, file := range tree.Files {
		if file.Path == name {
			leaves = file.Kind == snapshot.Link && !filepath.IsLocal(file.Link)
		} else if strings.HasPrefix(file.Path, name+"/") {
			bytes, count, hasScripts = bytes+file.Stamp.Size, count+1, hasScripts || programFor(file.Path) != ""
		}
	}
	switch named := files.IsDataName(name); {
	case named && leaves:
		return "is a link out of the project"
	case named && slices.ContainsFunc(entries, func(e os.DirEntry) bool { return tree.GitIgnores(name + "/" + e.Name()) }):
		return "has files that git ignores"
	case !named && hasScripts:
		return ""
	case bytes >= largeBytes:
		return "holds " + units.Size(bytes)
	case count >= largeFiles:
		return "holds " + text.Count(count, "file")
	}
	return ""
}

var unfitForName = text.Pattern(`[^a-z0-9]+`)

func (f *File) setInputs(folders []dataFolder) {
	for _, folder := range folders {
		// An input's name becomes part of a variable's.
		stem := strings.Trim(unfitForName().ReplaceAllString(strings.ToLower(folder.name), "_"), "_")
		if stem == "" || stem[0] < 'a' || len(stem) > 32 {
			stem = "data"
		}
		name := stem
		for n := 2; f.Inputs[name] != ""; n++ {
			name = fmt.Sprint(stem, n)
		}
		f.Inputs[name] = "./" + folder.name
		f.note("found %s/, which %s; it is sent as an input, and is read-only for the job", folder.name, folder.why)
	}
}
