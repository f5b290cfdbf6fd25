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

// A dataFolder is a folder at the top of the project that should be an input.
type dataFolder struct {
	name string
	// why completes the sentence "found data/, which ...".
	why string
}

// scanApartFromData scans again for as long as it finds data, since a scan gives
// up inside a folder of very many files and misses all that comes after.
func scanApartFromData(ctx context.Context, o files.Options) (*files.Tree, []dataFolder) {
	var all []dataFolder
	for {
		tree := files.Scan(ctx, o)
		found := findData(tree, o.Inputs)
		if len(found) == 0 {
			return tree, all
		}
		all = append(all, found...)
		for _, folder := range found {
			o.Inputs = append(o.Inputs, folder.name)
		}
	}
}

// findData returns the data folders of a tree, other than those that are known.
func findData(tree *files.Tree, known []string) (found []dataFolder) {
	entries, _ := os.ReadDir(tree.Dir) // the scan has reported any fault
	for _, entry := range entries {
		name := entry.Name()
		if !isText(name) || slices.Contains(known, name) {
			continue
		}
		if why := whyData(tree, name); why != "" {
			found = append(found, dataFolder{name: name, why: why})
		}
	}
	return found
}

// writtenName matches folders that a job probably writes into, which an input would forbid.
var writtenName = text.Pattern(`(?i)^\.|(^|[_-])` +
	`(out|outputs?|checkpoints?|ckpts?|runs|mlruns|logs?|results?|models?|experiments?|cache|wandb|build|dist)([_-]|$)`)

// whyData says why a name at the top of the project should be an input, or returns "".
func whyData(tree *files.Tree, name string) string {
	entries, _ := os.ReadDir(filepath.Join(tree.Dir, name)) // a file has none
	entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool {
		return strings.HasPrefix(e.Name(), ".") || e.Name() == "__pycache__"
	})
	if len(entries) == 0 || writtenName().MatchString(name) { // an empty data folder awaits a download
		return ""
	}
	isIgnored := func(e os.DirEntry) bool { return tree.GitIgnores(name + "/" + e.Name()) }
	namedAsData := files.IsDataName(name)
	sent := summarize(tree, name)
	switch {
	case namedAsData && sent.leavesProject:
		return "is a link out of the project"
	case namedAsData && slices.ContainsFunc(entries, isIgnored):
		return "has files that git ignores"
	case !namedAsData && sent.hasScripts:
		return ""
	case sent.bytes >= largeBytes:
		return "holds " + units.Size(sent.bytes)
	case sent.count >= largeFiles:
		return "holds " + text.Count(sent.count, "file")
	}
	return ""
}

// A summary describes what a snapshot would hold of one folder.
type summary struct {
	bytes      int64
	count      int
	hasScripts bool
	// leavesProject is set if the folder is only a link to one outside the project.
	leavesProject bool
}

func summarize(tree *files.Tree, folder string) (s summary) {
	for _, file := range tree.Files {
		if file.Path == folder {
			s.leavesProject = file.Kind == snapshot.Link && !filepath.IsLocal(file.Link)
		}
		if strings.HasPrefix(file.Path, folder+"/") {
			s.bytes += file.Stamp.Size
			s.count++
			s.hasScripts = s.hasScripts || programFor(file.Path) != ""
		}
	}
	return s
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
