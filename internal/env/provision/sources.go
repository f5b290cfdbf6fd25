package provision

import (
	"io"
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
		_, isSet := vars[word]
		if isSet || word == strings.ToUpper(word) || path.Ext(file) == ".py" {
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
	asked := vars.Only(slices.Concat(s.Variables, installerSettings)...)
	return cache.Key(s.projectFiles(entries), asked, s.outsideFiles(asked))
}

// projectFiles identifies the files that matter to the build: by content those that it read,
// and by name those that it may have noticed.
func (s sources) projectFiles(entries []snapshot.Entry) []string {
	read := readsOf(s.Files)
	var files []string
	for _, e := range entries {
		name := string(e.Path)
		switch {
		case read.files[name], s.isCopied(name):
			files = append(files, e.ContentID())
		case read.mayNotice(name):
			files = append(files, name)
		}
	}
	slices.Sort(files)
	return files
}

// outsideFiles returns the content of the files beyond the project that the sources or the variables name.
func (s sources) outsideFiles(vars shell.Environ) map[string][]byte {
	names := text.Convert[string](s.Outside)
	for _, value := range vars {
		names = append(names, strings.Fields(value)...)
	}
	slices.Sort(names)

	outside := map[string][]byte{}
	for _, name := range slices.Compact(names) {
		outside[name] = nil
		if filepath.IsAbs(name) {
			outside[name] = readSmall(name)
		}
	}
	return outside
}

// reads sums up the files that a build has read.
type reads struct {
	files map[string]bool
	// extensions has, for each folder in which the build read, the extensions of what it read there.
	extensions map[string][]string
	ranCode    bool
}

func readsOf(files []text.Raw) reads {
	r := reads{files: map[string]bool{}, extensions: map[string][]string{".": nil}}
	for _, file := range files {
		name := string(file)
		folder := path.Dir(name)
		r.files[name] = true
		r.extensions[folder] = append(r.extensions[folder], path.Ext(name))
		r.ranCode = r.ranCode || path.Ext(name) == ".py"
	}
	return r
}

// mayNotice reports whether a file that was not read may change the build just by being there.
func (r reads) mayNotice(name string) bool {
	base := path.Base(name)
	extension := path.Ext(name)
	readBeside, isBesideRead := r.extensions[path.Dir(name)]
	switch {
	case packageFile().MatchString(base), isBesideRead && soughtFile().MatchString(base):
		return true
	case r.ranCode && extension != ".py" && slices.Contains(readBeside, extension) && !prose().MatchString(base):
		// A setup.py may read all the lists that it finds in a folder.
		return true
	}
	// An editable install may list the packages at its top. Those at the project's own top are found in any case.
	top := path.Dir(path.Dir(name))
	return base == "__init__.py" && top != "." && r.extensions[top] != nil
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
	// It is read only up to its stated size, which is 0 for the ever-changing files of /proc.
	content, _ := io.ReadAll(io.LimitReader(file, info.Size()))
	return content
}
