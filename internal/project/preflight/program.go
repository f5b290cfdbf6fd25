package preflight

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/project/files"
	"github.com/sortie/sortie/internal/store/snapshot"
)

// A program is the project's own source code behind one call of a command.
type program struct {
	call
	// sources holds the script that the call runs, and then the modules that it imports, less their comment lines.
	sources []string
}

// maxModules bounds how many files of one program are read. The nearest to its script come first.
const maxModules = 40

// programs finds the Python and R programs of the project that a script runs. tree may be nil.
func (s script) programs(tree *files.Tree) (found []program) {
	if tree == nil {
		return nil
	}
	folder := "."
	for _, c := range s.withCalled(tree, 0).calls {
		if c.name() == "cd" && len(c.words) == 2 && c.words[1].fixed {
			folder = path.Join(folder, c.words[1].text)
		}
		if entry := firstSent(tree, c.entryFiles(folder)); entry != "" {
			roots := []string{path.Dir(entry), folder, ".", "src"}
			found = append(found, program{call: c, sources: readModules(tree, entry, roots)})
		}
	}
	return found
}

// entryFiles lists where the program that a call runs in a folder may start.
func (c call) entryFiles(folder string) []string {
	name := path.Base(c.name())
	runsFiles := interpreter().MatchString(name) || runsAnother().MatchString(name) || launcherOf(c) != ""
	// A word such as $PYTHON may be an interpreter too.
	if !runsFiles && c.name() != "" && !isProgramFile(name) {
		return nil
	}
	for i, w := range c.words {
		if isProgramFile(w.text) {
			// What a variable puts before it is most likely the project's folder.
			return []string{path.Join(folder, strings.TrimLeft(w.text, "?"))}
		}
		if i > 0 && c.words[i-1].text == "-m" && !launcherModule().MatchString(w.text) {
			module := strings.ReplaceAll(w.text, ".", "/")
			var candidates []string
			for _, root := range []string{folder, "src"} {
				candidates = append(candidates, path.Join(root, module+".py"), path.Join(root, module, "__main__.py"))
			}
			return candidates
		}
	}
	return nil
}

var launcherModule = text.Pattern(`^(torch\.distributed|accelerate\.commands)\.`)

func isProgramFile(name string) bool {
	extension := path.Ext(name)
	return extension == ".py" || strings.EqualFold(extension, ".R")
}

// firstSent returns the first of some paths that is a file of the snapshot, or "".
func firstSent(tree *files.Tree, candidates []string) string {
	for _, name := range candidates {
		if slices.ContainsFunc(tree.Files, func(f snapshot.File) bool { return f.Path == name }) {
			return name
		}
	}
	return ""
}

// readModules reads a script, and the modules below roots that it imports, directly or not.
func readModules(tree *files.Tree, entry string, roots []string) (sources []string) {
	unread := map[string]bool{}
	for _, f := range tree.Files {
		if strings.HasSuffix(f.Path, ".py") && f.Path != entry {
			unread[f.Path] = true
		}
	}

	for queue := []string{entry}; len(queue) > 0 && len(sources) < maxModules; queue = queue[1:] {
		content, _ := text.ReadFile(filepath.Join(tree.Dir, queue[0]), maxScriptBytes) // It then shows nothing.
		source := withoutCommentLines(string(content))
		sources = append(sources, source)

		for _, module := range importsOf(source) {
			for _, name := range moduleFiles(module, path.Dir(queue[0]), roots) {
				if unread[name] {
					delete(unread, name)
					queue = append(queue, name)
				}
			}
		}
	}
	return sources
}

func withoutCommentLines(source string) string {
	var kept strings.Builder
	for line := range strings.Lines(source) {
		if !strings.HasPrefix(strings.TrimSpace(line), "#") {
			kept.WriteString(line)
		}
	}
	return kept.String()
}

// importsOf lists the modules that Python source imports. With `from a import b` they are a and a.b.
func importsOf(source string) (modules []string) {
	for line := range strings.Lines(source) {
		if !strings.Contains(line, "import ") {
			continue
		}
		for statement := range strings.SplitSeq(line, ";") {
			from, names, _ := strings.Cut(statement, "import ")
			var parent string
			switch before := strings.Fields(from); {
			case len(before) == 2 && before[0] == "from":
				modules = append(modules, before[1])
				parent = strings.TrimSuffix(before[1], ".") + "."
			case len(before) > 0:
				continue
			}
			for name := range strings.SplitSeq(strings.Trim(names, "() \r\n"), ",") {
				if words := strings.Fields(name); len(words) > 0 {
					modules = append(modules, parent+words[0])
				}
			}
		}
	}
	return modules
}

// moduleFiles lists where a module may be, for an import in a folder.
func moduleFiles(module, folder string, roots []string) (names []string) {
	absolute := strings.TrimLeft(module, ".")
	if dots := len(module) - len(absolute); dots > 0 {
		roots = []string{path.Join(folder, strings.Repeat("../", dots-1))}
	}
	for _, root := range roots {
		base := path.Join(root, strings.ReplaceAll(absolute, ".", "/"))
		names = append(names, base+".py", path.Join(base, "__init__.py"))
	}
	return names
}

// importsAny reports whether Python source imports anything from one of these packages.
func importsAny(source string, packages ...string) bool {
	return slices.ContainsFunc(importsOf(source), func(module string) bool {
		top, _, _ := strings.Cut(module, ".")
		return slices.Contains(packages, top)
	})
}

// containsAny reports whether a text holds one of some others.
func containsAny(source string, texts ...string) bool {
	return slices.ContainsFunc(texts, func(s string) bool { return strings.Contains(source, s) })
}

// mentions reports whether any of the program's sources holds one of these texts.
func (p program) mentions(texts ...string) bool {
	return slices.ContainsFunc(p.sources, func(source string) bool { return containsAny(source, texts...) })
}

// argumentsOf returns what lies between the brackets of each call of a function whose name ends in one of these.
func (p program) argumentsOf(functions ...string) (all []string) {
	for _, source := range p.sources {
		for _, function := range functions {
			_, rest, found := strings.Cut(source, function+"(")
			for found {
				all = append(all, untilClosed(rest))
				_, rest, found = strings.Cut(rest, function+"(")
			}
		}
	}
	return all
}

// untilClosed returns the code before the bracket that closes an open one.
func untilClosed(code string) string {
	depth := 1
	var quote byte
	for i := 0; i < len(code); i++ {
		switch c := code[i]; {
		case c == '\\':
			i++
		case quote != 0:
			if c == quote || c == '\n' { // A lone quote, as in a comment, counts only for its line.
				quote = 0
			}
		case c == '"' || c == '\'':
			quote = c
		case c == '(':
			depth++
		case c == ')':
			depth--
			if depth == 0 {
				return code[:i]
			}
		}
	}
	return code
}
