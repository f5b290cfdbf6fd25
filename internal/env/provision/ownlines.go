package provision

import (
	"os"
	"path"
	"slices"
	"time"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store/snapshot"
)

// ownLine matches a requirement that is the project itself, such as `-e .[train]`, also in the pip list of a conda file.
var ownLine = text.Pattern(`(?m)^[ \t]*(?:- +)?(-e *|--editable[ =])?\./?(\[[^\]]*\])?[ \t]*(?:#.*)?$`)

func isList(name string) bool {
	return slices.Contains([]string{".txt", ".in", ".pip"}, path.Ext(name))
}

// takeOwnLines takes the project itself out of the lists of requirements in its copy, and returns
// how each list required it, such as ".[train]". The build installs the project last, in a way that
// needs no build backend where pyproject.toml says enough. A line that this misses is left to the installer.
func takeOwnLines(root *os.Root, spec plan.Environment, entries []snapshot.Entry, unpacked time.Time) (map[string][]string, error) {
	required := map[string][]string{}
	for _, e := range entries {
		name := string(e.Path)
		isGiven := name == spec.Requirements || name == spec.Conda
		mayBeList := isList(name) && e.Kind == snapshot.Regular && e.Size() <= longestList
		if !isGiven && !mayBeList {
			continue
		}
		data, err := root.ReadFile(name)
		if err != nil {
			return nil, problem.Errorf(problem.FileNotFound, "%s cannot be read in the project's copy: %w", name, err).
				WithFix("replace the link with the file itself")
		}

		rest := ownLine().ReplaceAllStringFunc(text.Decode(data), func(line string) string {
			match := ownLine().FindStringSubmatch(line)
			editable, extras := match[1], match[2]
			if editable == "" && !isGiven { // A lone dot may be a word of a vocabulary.
				return line
			}
			required[name] = append(required[name], "."+extras)
			return ""
		})
		if required[name] == nil {
			continue
		}
		if err := root.WriteFile(name, []byte(rest), 0o600); err != nil {
			return nil, err
		}
		if err := root.Chtimes(name, unpacked, unpacked); err != nil {
			return nil, err
		}
	}
	return required, nil
}
