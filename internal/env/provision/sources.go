package provision

import (
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/store/cache"
	"github.com/sortie/sortie/internal/store/snapshot"
)

// sources is what an environment was made from, as its build was seen to use it. Paths are from the project's top.
type sources struct {
	// Files are those that the build opened, and the links that lead to them.
	Files []text.Raw `json:"files"`
	// Folders hold packages that were installed as copies, so everything in them counts.
	Folders []text.Raw `json:"folders"`
	// Variables are the names by which those files may have asked for a variable.
	Variables []string `json:"variables"`
	// Outside lists the absolute paths that those files and links name.
	Outside []text.Raw `json:"outside"`
	// Digest is what digest gave for the run that built the environment.
	Digest string `json:"digest"`
}

// longestList is the size above which a file is taken for a package or for data, and not read as text.
const longestList = 1 << 20

var (
	// prose matches the files that a build reads only to copy them into a package's description.
	prose = text.Pattern(`(?i)^(readme|licen[cs]e|copying|notice|authors)(\.(md|rst|txt))?$`)
	// soughtFile matches the files that change a build by appearing: its tools look for them unasked.
	soughtFile = text.Pattern(`^(uv\.(toml|lock)|\.python-version|\.Rprofile|\.Renviron|pyproject\.toml|setup\.(py|cfg))$`)
	// packageFile matches the files that an installer may find in a folder of packages.
	packageFile  = text.Pattern(`\.whl$|[-_]\d.*\.(tar\.gz|tar\.bz2|tgz|zip)$`)
	identifier   = text.Pattern(`[A-Za-z_]\w*`)
	absolutePath = text.Pattern(`(?m)(?:^|[\s="']|-[rc]|file://)(/[^\s"',#]+)`)
)

// sourcesOf describes a build in project, a copy of entries. It opened some files, and installed some folders as copies.
func sourcesOf(project string, entries []snapshot.Entry, opened map[string]bool, copied []text.Raw, vars shell.Environ) sources {
	s := sources{Folders: copied}
	for _, e := range entries {
		name := string(e.Path)
		switch {
		case e.Kind == snapshot.Link:
			s.addLink(project, name, opened)
		case opened[name] && !prose().MatchString(path.Base(name)):
			s.Files = append(s.Files, e.Path)
			// What a copied package's code asks for when it runs is no part of the build.
			if !s.isCopied(path.Dir(path.Dir(name))) || path.Dir(name) == "." {
				s.addMentions(filepath.Join(project, name), vars)
			}
		}
	}
	slices.Sort(s.Variables)
	s.Variables = slices.Compact(s.Variables)
	return s
}

// addLink adds a link through which the build may have read. A watch sees only where a link leads.
func (s *sources) addLink(project, name string, opened map[string]bool) {
	top, _ := filepath.EvalSymlinks(project)
	target, err := filepath.EvalSymlinks(filepath.Join(project, name))
	if err != nil {
		return
	}
	inside, err := filepath.Rel(top, target)
	if err != nil || !filepath.IsLocal(inside) {
		if isList(name) {
			s.Files = append(s.Files, text.Raw(name))
			s.Outside = append(s.Outside, text.Raw(target))
		}
		return
	}
	for file := range opened {
		if isWithin(file, filepath.ToSlash(inside)) {
			s.Files = append(s.Files, text.Raw(name))
			return
		}
	}
}

// addMentions adds the variables and the outside files that a file may ask for. No watch sees those, so
// every word counts that could name one. A word too many costs at most a build.
func (s *sources) addMentions(file string, vars shell.Environ) {
	content := text.Decode(readSmall(file))
	if strings.ContainsRune(content, 0) {
		return
	}
	for _, word := range identifier().FindAllString(content, -1) {
		if _, isSet := vars[word]; isSet || word == strings.ToUpper(word) || path.Ext(file) == ".py" {
			s.Variables = append(s.Variables, word)
		}
	}
	for _, match := range absolutePath().FindAllStringSubmatch(content, -1) {
		s.Outside = append(s.Outside, text.Raw(match[1]))
	}
}

func (s sources) isCopied(name string) bool {
	return slices.ContainsFunc(s.Folders, func(folder text.Raw) bool { return isWithin(name, string(folder)) })
}

func isWithin(name, folder string) bool {
	return folder == "." || name == folder || strings.HasPrefix(name, folder+"/")
}

// digest identifies what the same build would be given by a run with these files and variables.
func (s sources) digest(entries []snapshot.Entry, vars shell.Environ) string {
	wasRead := map[string]bool{}
	// kindsRead has, for each folder in which the build read, the extensions of what it read there.
	kindsRead := map[string][]string{".": nil}
	ranCode := false
	for _, file := range s.Files {
		name := string(file)
		wasRead[name] = true
		kindsRead[path.Dir(name)] = append(kindsRead[path.Dir(name)], path.Ext(name))
		ranCode = ranCode || path.Ext(name) == ".py"
	}

	var files []string
	for _, e := range entries {
		name := string(e.Path)
		base, kind := path.Base(name), path.Ext(name)
		kinds, isBesideRead := kindsRead[path.Dir(name)]
		switch {
		case wasRead[name], s.isCopied(name):
			files = append(files, e.ContentID())
		case packageFile().MatchString(base), isBesideRead && soughtFile().MatchString(base):
			files = append(files, name)
		case ranCode && kind != ".py" && slices.Contains(kinds, kind) && !prose().MatchString(base):
			// A setup.py may read all the lists that it finds in a folder.
			files = append(files, name)
		case base == "__init__.py" && path.Dir(path.Dir(name)) != "." && kindsRead[path.Dir(path.Dir(name))] != nil:
			// An editable install may list the packages at its top. Those at the project's own top are found in any case.
			files = append(files, name)
		}
	}
	slices.Sort(files)

	asked := vars.Only(slices.Concat(s.Variables, installerSettings)...)
	outside := map[string][]byte{}
	for _, name := range s.Outside {
		outside[string(name)] = nil
	}
	for value := range maps.Values(asked) {
		for name := range strings.FieldsSeq(value) {
			outside[name] = nil
		}
	}
	for name := range outside {
		if filepath.IsAbs(name) {
			outside[name] = readSmall(name)
		}
	}
	return cache.Key(files, asked, outside)
}

// readSmall returns the content of a regular file that could be a list, and nothing for any other.
func readSmall(name string) []byte {
	info, err := os.Stat(name)
	if err != nil || !info.Mode().IsRegular() || info.Size() > longestList {
		return nil
	}
	file, err := os.Open(name)
	if err != nil {
		return nil
	}
	defer file.Close()
	// Up to its stated size, which is 0 for the ever-changing files of /proc.
	content, _ := io.ReadAll(io.LimitReader(file, info.Size()))
	return content
}
