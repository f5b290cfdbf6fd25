package mirror

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/sortie/sortie/internal/lib/text"
)

// PythonCache is the folder in which Python keeps what it has compiled.
const PythonCache = "__pycache__"

// RepositoryMark is the file that tells the .git folder which sortie gives a job from one that the job has made.
const RepositoryMark = "sortie"

var caches = []string{PythonCache, ".pytest_cache", ".mypy_cache", ".ruff_cache", ".ipynb_checkpoints"}

// Each kind of environment is known by one file or folder.
const (
	venvMark  = "pyvenv.cfg"
	condaMark = "conda-meta"
)

// venvInner matches what packages put in a venv's lib, share and etc. Those folders cannot be
// left out whole, since a project that is its own venv may use them too.
var venvInner = text.Pattern(`^(lib/python.*|(share|etc)/(man|doc|jupyter|applications|icons|bash[-_]completion(\.d)?))$`)

// These are the names that the tools themselves put at the top of an environment.
var (
	venvParts  = []string{venvMark, "bin", "include", "lib64", "man", ".gitignore", ".lock", "CACHEDIR.TAG"}
	condaParts = []string{
		condaMark, "bin", "sbin", "include", "lib", "lib64", "libexec", "share", "etc", "man", "doc", "ssl", "var",
		"fonts", "shell", "cmake", "targets", "compiler_compat", "condabin", "pkgs", "_conda", ".condarc",
		"LICENSE.txt", "uninstall.sh", "x86_64-conda-linux-gnu", "x86_64-conda_cos6-linux-gnu",
		"x86_64-conda_cos7-linux-gnu", "aarch64-conda-linux-gnu",
	}
)

// IsDisposable reports whether a path is a cache, a part of a virtual environment or sortie's own .git folder, which
// can be made again and nobody wants at home. Anything else in an environment's folder may be a result.
func IsDisposable(path string) bool {
	folder, name := filepath.Dir(path), filepath.Base(path)
	switch {
	case slices.Contains(caches, name), IsGivenRepository(path):
		return true
	case slices.Contains(venvParts, name) && holds(folder, venvMark):
		return true
	case slices.Contains(condaParts, name) && holds(folder, condaMark):
		return true
	}
	return venvInner().MatchString(filepath.Base(folder)+"/"+name) && holds(filepath.Dir(folder), venvMark)
}

// IsGivenRepository reports whether a path is the .git folder that sortie gives a job.
func IsGivenRepository(path string) bool {
	return filepath.Base(path) == ".git" && holds(path, RepositoryMark)
}

// IsVirtualEnv reports whether the folder dir is a venv or a conda environment.
func IsVirtualEnv(dir string) bool { return holds(dir, venvMark) || holds(dir, condaMark) }

func holds(dir, name string) bool {
	_, err := os.Lstat(filepath.Join(dir, name))
	return err == nil
}
