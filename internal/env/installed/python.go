package installed

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/text"
)

// A python is an interpreter, as far as its files tell.
type python struct {
	// version is as in "3.12", or empty if its file's name does not say.
	version string
	// base is where the interpreter itself is installed.
	base string
	// venv is its virtual environment, if it is in one, and seesBase says whether that takes in the base's packages.
	venv     string
	seesBase bool
}

var (
	namedPython  = text.Pattern(`(?:^|\s)((?:[\w./-]*/)?python[\d.]*)(?:\s|$)`)
	versionInBin = text.Pattern(`^python(3\.\d+t?)$`)
	seesBase     = text.Pattern(`(?mi)^include-system-site-packages\s*=\s*true`)
	addedFolder  = text.Pattern(`addsitedir\('([^']+)'\)`)
)

// findPython returns the first Python that a command names, or else the one on its PATH.
func findPython(command string, env shell.Environ, dir string) (p python, ok bool) {
	name := "python3"
	if match := namedPython().FindStringSubmatch(command); match != nil {
		name = match[1]
	}
	path, err := process.LookPath(name, env["PATH"], dir)
	if err != nil {
		return p, false
	}
	path = from(dir, path)
	program, err := filepath.EvalSymlinks(path)
	if err != nil {
		return p, false
	}

	p.base = filepath.Dir(filepath.Dir(program))
	if match := versionInBin().FindStringSubmatch(filepath.Base(program)); match != nil {
		p.version = match[1]
	}
	top := filepath.Dir(filepath.Dir(path))
	if config, err := os.ReadFile(filepath.Join(top, "pyvenv.cfg")); err == nil {
		p.venv = top
		p.seesBase = seesBase().Match(config)
	}
	return p, true
}

// folders lists where this Python looks for packages, in its order.
func (p python) folders(env shell.Environ, dir string) (all []string) {
	for _, folder := range filepath.SplitList(env["PYTHONPATH"]) {
		all = append(all, from(dir, folder))
	}
	if p.venv != "" {
		for _, folder := range p.foldersBelow(p.venv) {
			all = append(all, folder)
			all = append(all, foldersOfImage(folder)...)
		}
		if !p.seesBase {
			return all
		}
	}
	if env["PYTHONNOUSERSITE"] == "" && p.version != "" {
		all = append(all, p.foldersBelow(cmp.Or(env["PYTHONUSERBASE"], filepath.Join(env["HOME"], ".local")))...)
	}
	all = append(all, p.foldersBelow(filepath.Join(p.base, "local"))...)
	all = append(all, p.foldersBelow(p.base)...)
	return append(all, filepath.Join(p.base, "lib", "python3", "dist-packages")) // Debian's own.
}

// foldersBelow lists the folders of packages that an installation may have for this Python.
func (p python) foldersBelow(top string) (all []string) {
	for _, lib := range []string{"lib", "lib64"} {
		entries, _ := os.ReadDir(filepath.Join(top, lib))
		for _, entry := range entries {
			name := entry.Name()
			if name == "python"+p.version || p.version == "" && strings.HasPrefix(name, "python3.") {
				all = append(all, filepath.Join(top, lib, name, "site-packages"), filepath.Join(top, lib, name, "dist-packages"))
			}
		}
	}
	return all
}

// foldersOfImage lists the image's own folders, which an environment that sortie has built on an image takes in.
func foldersOfImage(folder string) (all []string) {
	hook, _ := os.ReadFile(filepath.Join(folder, "image.pth"))
	for _, match := range addedFolder().FindAllSubmatch(hook, -1) {
		all = append(all, string(match[1]))
	}
	return all
}
