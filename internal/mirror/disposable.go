package mirror

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// PythonCache is the folder in which Python keeps what it has compiled.
const PythonCache = "__pycache__"

var caches = []string{PythonCache, ".pytest_cache", ".mypy_cache", ".ruff_cache", ".ipynb_checkpoints"}

// The file or folder by which each kind of environment is known.
const (
	venvMark  = "pyvenv.cfg"
	condaMark = "conda-meta"
)

// What the tools themselves put at the top of an environment. A venv's lib is
// not here, since a project that is its own venv may have one too.
var (
	venvParts  = []string{venvMark, "bin", "include", "lib64", "share", "etc", "man", ".gitignore", ".lock", "CACHEDIR.TAG"}
	condaParts = []string{
		condaMark, "bin", "sbin", "include", "lib", "lib64", "libexec", "share", "etc", "man", "doc", "ssl", "var", "fonts", "shell", "cmake", "targets",
		"compiler_compat", "condabin", "pkgs", "_conda", ".condarc", "LICENSE.txt", "uninstall.sh", "x86_64-conda-linux-gnu", "x86_64-conda_cos6-linux-gnu",
		"x86_64-conda_cos7-linux-gnu", "aarch64-conda-linux-gnu",
	}
)

// IsDisposable reports whether a path is a cache or a part of a virtual environment, which a job
// can make again and nobody wants at home. Anything else in an environment's folder may be a result.
func IsDisposable(path string) bool {
	folder, name := filepath.Dir(path), filepath.Base(path)
	switch {
	case slices.Contains(caches, name):
		return true
	case slices.Contains(venvParts, name) && holds(folder, venvMark):
		return true
	case slices.Contains(condaParts, name) && holds(folder, condaMark):
		return true
	}
	return strings.HasPrefix(name, "python") && filepath.Base(folder) == "lib" && holds(filepath.Dir(folder), venvMark)
}

// IsVirtualEnv reports whether the folder dir is a venv or a conda environment.
func IsVirtualEnv(dir string) bool { return holds(dir, venvMark) || holds(dir, condaMark) }

func holds(dir, name string) bool {
	_, err := os.Lstat(filepath.Join(dir, name))
	return err == nil
}
