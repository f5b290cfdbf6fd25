package scaffold

import (
	"path"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
)

const (
	// python is not "python", which many clusters lack outside an environment.
	python  = "python3"
	rscript = "Rscript"
	julia   = "julia"
)

// scriptKinds is in order of preference.
var scriptKinds = []struct{ extension, program string }{
	{extension: ".py", program: python},
	{extension: ".R", program: rscript},
	{extension: ".r", program: rscript},
	{extension: ".jl", program: julia},
	{extension: ".sh", program: "bash"},
}

// programFor returns what runs a file, or "" if it is not a script.
func programFor(name string) string {
	for _, kind := range scriptKinds {
		if path.Ext(name) == kind.extension {
			return kind.program
		}
	}
	return ""
}

// An entry is where a job starts. It is zero if that is not known.
type entry struct{ file, program, command string }

func (f *File) setRun(p project, e entry) {
	f.Run = e.command
	if f.Run != "" {
		f.note("found the entry script %s", e.file)
		return
	}
	message := "found no entry script"
	if scripts := p.filter(isTopScript); len(scripts) > 1 {
		message = "cannot tell which is the entry script: " + text.Some(scripts, 5)
	}
	f.Warnings.Add(problem.Warnf(problem.NoCommand, "%s", message).
		WithFix("write the command yourself, as in `run: python3 train.py`"))
}

var mainGuard = text.Pattern(`(?m)^if\b.*['"]__main__['"]`)

// findEntry goes from the surest sign to the weakest, and takes one only if a single file shows it.
func (p project) findEntry() entry {
	for _, stem := range []string{"train", "main", "run"} {
		for _, folder := range []string{"", "src/", "scripts/"} {
			for _, kind := range scriptKinds {
				if name := folder + stem + kind.extension; p.has(name) {
					return p.entryAt(name)
				}
			}
		}
	}
	signs := []func(name string) bool{
		func(name string) bool { return path.Base(name) == "train.py" && p.moduleOf(name) != "" },
		func(name string) bool { return path.Base(name) == "__main__.py" && p.moduleOf(name) != "" },
		func(name string) bool { return isTopScript(name) && strings.HasPrefix(name, "train") },
		func(name string) bool { return isTopScript(name) && mainGuard().MatchString(p.read(name)) },
		isTopScript,
	}
	for _, sign := range signs {
		if names := p.filter(sign); len(names) == 1 {
			return p.entryAt(names[0])
		}
	}
	return entry{}
}

var toolingName = text.Pattern(`^(\.|test_|(setup|install|conftest|noxfile|__init__)\.)|_test\.`)

func isTopScript(name string) bool {
	return !strings.Contains(name, "/") && programFor(name) != "" && !toolingName().MatchString(name)
}

var packageFile = text.Pattern(`^(?:src/)?([A-Za-z_]\w*)/(\w+)\.py$`)

// moduleOf returns what `python -m` calls a file of a package at the top or in src/, or "".
func (p project) moduleOf(name string) string {
	m := packageFile().FindStringSubmatch(name)
	if m == nil {
		return ""
	}
	pkg, module := m[1], m[2]
	switch {
	case pkg == "tests" || pkg == "test":
		return ""
	case module == "__main__":
		return pkg
	case p.has(path.Dir(name) + "/__init__.py"):
		return pkg + "." + module
	}
	return ""
}

func (p project) entryAt(name string) entry {
	e := entry{file: name, program: programFor(name)}
	module := p.moduleOf(name)
	switch {
	case module != "": // run as a file, it could not import its own package
		e.command = text.Quote(python, "-m", module)
		if strings.HasPrefix(path.Dir(name), "src/") && p.PythonPath() != "src" {
			e.command = "PYTHONPATH=src " + e.command
		}
	case strings.HasPrefix(name, "-"):
		e.command = text.Quote(e.program, "./"+name)
	default:
		e.command = text.Quote(e.program, name)
	}
	return e
}
