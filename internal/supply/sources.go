package supply

import (
	"iter"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/problem"
	"github.com/sortie/sortie/internal/shell"
	"github.com/sortie/sortie/internal/snapshot"
	"github.com/sortie/sortie/internal/text"
)

// sourcesOf identifies the entries that an environment is made from: its files, and whatever
// those or the installers' settings name, such as another requirements file or a folder of wheels.
// Only these decide whether it is built again.
func sourcesOf(spec plan.Environment, settings shell.Environ, entries []snapshot.Entry, read func(snapshot.Entry) ([]byte, error)) (map[string]string, error) {
	wanted := append(spec.Files(), "uv.toml")
	for _, value := range settings {
		wanted = append(wanted, path.Clean(strings.TrimPrefix(value, "${PWD}/")))
	}
	if spec.Pyproject != "" {
		wanted = append(wanted, path.Join(path.Dir(spec.Pyproject), "uv.lock"))
	}
	if spec.R != "" {
		wanted = append(wanted, ".Rprofile")
	}
	sources, within := map[string]string{}, map[string][]*snapshot.Entry{}
	for i, e := range entries {
		for name := string(e.Path); filepath.IsLocal(name) && name != "."; name = path.Dir(name) {
			within[name] = append(within[name], &entries[i])
		}
		if path.Ext(string(e.Path)) == ".whl" { // `--find-links .` does not name them
			sources[string(e.Path)] = e.ContentID()
		}
	}
	for i := 0; i < len(wanted); i++ {
		name := wanted[i]
		for _, e := range within[name] {
			if sources[string(e.Path)] = e.ContentID(); string(e.Path) != name || !mayNameSources(*e) {
				continue
			}
			content, err := read(*e)
			if err != nil {
				return nil, err
			}
			if e.Kind == snapshot.Link {
				content = []byte("./" + e.Link)
			}
			for mention := range mentionedPaths(text.Decode(content)) {
				for _, candidate := range []string{path.Clean(mention), path.Join(path.Dir(name), mention)} {
					if within[candidate] != nil {
						wanted = append(wanted, candidate)
					}
				}
			}
		}
		delete(within, name)
	}
	return sources, nil
}

// mayNameSources is false for setup.py and setup.cfg, since what they name is the project's own code.
func mayNameSources(e snapshot.Entry) bool {
	extension := path.Ext(string(e.Path))
	return e.Kind != snapshot.Folder && e.Size() <= 1<<20 && extension != ".py" && extension != ".cfg"
}

var (
	// localReference matches the lines on which an environment's files name other files or folders.
	localReference = text.Pattern(`(?m)^.*(\./|local::|-[rcfe] |--(requirement|constraint|find-links|editable)|\.(whl|tar\.gz|zip|txt)\b|\bpath *=|^\s*[\w.-]+/).*$`)
	pathWord       = text.Pattern(`[\pL\pN\pM_./+@-]+`)
)

// mentionedPaths yields all that may be a path in such a file. One with spaces or brackets is several words in a row.
func mentionedPaths(content string) iter.Seq[string] {
	const mostWords = 8
	if ownCode().MatchString(content) {
		content += "\n./pyproject.toml ./setup.cfg ./setup.py"
	}
	content = strings.NewReplacer(`\ `, " ", "%20", " ").Replace(content)
	return func(yield func(string) bool) {
		for _, line := range localReference().FindAllString(content, -1) {
			words := pathWord().FindAllStringIndex(line, -1)
			for i, first := range words {
				for _, last := range words[i:min(len(words), i+mostWords)] {
					if !yield(line[first[0]:last[1]]) {
						return
					}
				}
			}
		}
	}
}

// These also match an item of the pip list in a conda file.
var (
	ownCode  = text.Pattern(`(?m)^[ \t]*(?:- +)?(?:-e +|--editable[ =])?\./?(\[[^\]]*\])?[ \t]*(?:#.*)?$`)
	editable = text.Pattern(`(?m)^([ \t]*(?:- +)?)(?:-e +|--editable[ =])`)
)

// dropOwnCode rewrites the build's copies of the lists of requirements among
// sources. The project's own code would go stale in a shared environment, and an
// editable install would point into this copy, which is about to be deleted.
// It returns how the project was required, such as ".[train]", if it was.
func dropOwnCode(project string, sources map[string]string) (own string, err error) {
	root, err := os.OpenRoot(project) // a link must not lead the rewrite to the user's own file
	if err != nil {
		return "", err
	}
	defer root.Close()
	for name := range sources {
		if !slices.Contains([]string{".txt", ".in", ".yml", ".yaml"}, path.Ext(name)) {
			continue
		}
		data, err := root.ReadFile(name)
		if err != nil {
			return "", problem.Errorf("file-not-found", "%s cannot be read in the project's copy: %v", name, err).WithFix("replace the link with the file itself")
		}
		content := text.Decode(data)
		if m := ownCode().FindStringSubmatch(content); m != nil {
			own = max(own, "."+m[1])
		}
		if rewritten := editable().ReplaceAllString(ownCode().ReplaceAllString(content, ""), "$1"); rewritten != content {
			if err := root.WriteFile(name, []byte(rewritten), 0o600); err != nil {
				return "", err
			}
		}
	}
	return own, nil
}
