//go:build e2e && linux

package e2e

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sortie/sortie/test/testenv"
)

// withSetuptools adds to the target's folder of wheels one that is made from an installed setuptools.
func (u *user) withSetuptools() {
	found, _ := filepath.Glob(testenv.Tools(u.t, "torch") + "/../lib/python3.*/site-packages/setuptools-*-info/entry_points.txt")
	if len(found) == 0 {
		u.t.Fatal("the torch environment has no setuptools")
	}
	entryPoints, err := os.ReadFile(found[0])
	testenv.Must(u.t, err)
	const info = "setuptools-80.dist-info/"
	files := map[string][]byte{
		info + "entry_points.txt": entryPoints, info + "RECORD": nil,
		info + "METADATA": []byte("Metadata-Version: 2.1\nName: setuptools\nVersion: 80\n"),
		info + "WHEEL":    []byte("Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"),
	}
	packages := os.DirFS(filepath.Dir(filepath.Dir(found[0])))
	for _, top := range []string{"setuptools", "_distutils_hack"} {
		testenv.Must(u.t, fs.WalkDir(packages, top, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() && !strings.HasSuffix(path, ".pyc") && !strings.Contains(path, "/tests/") {
				files[path], err = fs.ReadFile(packages, path)
			}
			return err
		}))
	}
	var wheel bytes.Buffer
	archive := zip.NewWriter(&wheel)
	for path, content := range files {
		w, err := archive.CreateHeader(&zip.FileHeader{Name: path})
		testenv.Must(u.t, err)
		_, err = w.Write(content)
		testenv.Must(u.t, err)
	}
	testenv.Must(u.t, archive.Close())
	testenv.Write(u.t, u.hostPath(u.there+"/wheels"), map[string]string{"setuptools-80-py3-none-any.whl": wheel.String()})
}

// newPackager returns a user whose target has only withIndex's wheels, and uv unless pip is to be used.
func newPackager(t *testing.T, kind, installer string) *user {
	u := newUser(t, kind)
	flags := u.withIndex()
	if installer == "uv" {
		flags = append(flags, "--setup", "PATH="+testenv.Tools(t, "installers")+":$PATH")
	}
	u.addTarget("there", flags...)
	return u
}

// runs edits the project, and checks what the job then prints and whether its environment is built first.
func (u *user) runs(edit map[string]string, want string, builds bool, args ...string) {
	u.t.Helper()
	u.write(edit)
	s := u.ok(append([]string{"run"}, args...)...).prints(want + "\n")
	equal(u.t, fmt.Sprint("a build after ", edit, args), strings.Contains(s.stderr.String(), "building the environment"), builds)
}

const built, reused = true, false

func TestWorkspaceMembersRunFromTheRunsOwnCode(t *testing.T) {
	t.Parallel()
	for _, installer := range []string{"uv", "pip"} {
		t.Run(installer, func(t *testing.T) {
			t.Parallel()
			editWorkspaceMember(newPackager(t, "slurm", installer))
		})
	}
}

func editWorkspaceMember(u *user) {
	u.withSetuptools()
	const backend = "[build-system]\nrequires = ['setuptools']\nbuild-backend = 'setuptools.build_meta'\n"
	const member = "packages/données/src/client/__init__.py"
	u.job("{environment: {pyproject: pyproject.toml}, run: cd / && app}")
	u.runs(map[string]string{
		"pyproject.toml": backend + "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3.9'\ndependencies = ['client']\nscripts = {app = 'app:main'}\n" +
			"[tool.uv]\nsources = {client = {workspace = true}}\nworkspace = {members = ['packages/*']}\n",
		"uv.lock": `version = 1
requires-python = ">=3.9"
manifest = {members = ["app", "client"]}
package = [
  {name = "app", version = "1", source = {editable = "."}, dependencies = [{name = "client"}]},
  {name = "client", version = "3", source = {editable = "packages/données"}},
]`,
		"src/app/__init__.py":             "import client, importlib.metadata as m\ndef main(): print(client.V, m.version('client'))",
		"packages/données/pyproject.toml": backend + "[project]\nname = 'client'\nversion = '3'\n",
		member:                            "V = 1",
	}, "1 3", built)
	u.runs(map[string]string{member: "V = 2"}, "2 3", reused)
}

func TestPinsThatAreReachedIndirectly(t *testing.T) {
	t.Parallel()
	const setup = "import setuptools\nsetuptools.setup(name='mine', py_modules=[], install_requires=open('pins').read())"
	const dynamic = "[project]\nname = 'mine'\nversion = '1'\ndynamic = ['dependencies']\n[tool.setuptools]\npy-modules = []\ndynamic = {dependencies = {file = 'pins'}}"
	for name, c := range map[string]struct {
		installer, environment string
		files                  map[string]string
	}{
		"setup.py":             {"uv", "requirements: r.txt", map[string]string{"r.txt": "-e .", "setup.py": setup}},
		"dynamic dependencies": {"uv", "pyproject: pyproject.toml", map[string]string{"pyproject.toml": dynamic}},
		"no space after -r":    {"pip", "requirements: r.txt", map[string]string{"r.txt": "-rpins"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := newPackager(t, "slurm", c.installer)
			u.withSetuptools()
			u.write(c.files)
			u.job(`{environment: {` + c.environment + `}, run: "python -c 'import alpha; print(alpha.VERSION)'"}`)
			u.runs(map[string]string{"pins": "alpha==1.0"}, "1.0", built)
			u.runs(map[string]string{"pins": "alpha==2.0"}, "2.0", built)
			u.runs(map[string]string{"train.py": "edited"}, "2.0", reused)
		})
	}
}

func TestPinInAVariable(t *testing.T) {
	t.Parallel()
	u := newPackager(t, "slurm", "uv")
	u.job(`{environment: {requirements: r.txt}, run: "python -c 'import alpha; print(alpha.VERSION)'"}`)
	u.runs(map[string]string{"r.txt": "-r ${LIST}", "one": "alpha==1.0", "two": "alpha==2.0"}, "1.0", built, "--env", "LIST=one")
	u.runs(nil, "2.0", built, "--env", "LIST=two")
	u.runs(nil, "1.0", reused, "--env", "LIST=one", "--env", "LR=2")
}

func TestCloudMachineFetchesOnlyTheEnvironmentThatFits(t *testing.T) {
	t.Parallel()
	u := newPackager(t, "vertex", "uv")
	u.write(map[string]string{"r.txt": "-r pins"})
	u.job(`{environment: {requirements: r.txt}, run: "python -c 'import alpha; print(alpha.VERSION)'"}`)
	u.runs(map[string]string{"pins": "alpha==1.0"}, "1.0", built)
	u.runs(map[string]string{"pins": "alpha==2.0"}, "2.0", built)
	said := u.ok("run").prints("2.0\n").stderr.String()
	equal(t, "environments fetched", strings.Count(said, "restored the environment"), 1)
}

func TestProjectHasItsScriptsAndMetadata(t *testing.T) {
	t.Parallel()
	const project = "[project]\nname = 'Tuner'\nversion = '0.3.0'\nscripts = {tuner-cli = 'tuner:main'}\n"
	const code = "import importlib.metadata as m\ndef main(): print(m.version('tuner'), %d)"
	for name, backend := range map[string]string{
		"with no backend":           "",
		"with a backend that fails": "[build-system]\nrequires = ['absent']\nbuild-backend = 'absent'\n",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := newPackager(t, "slurm", "uv")
			u.job("{environment: {requirements: r.txt}, run: env -u PYTHONPATH tuner-cli}")
			u.write(map[string]string{"r.txt": "-r base.txt", "base.txt": "-e .", "unread.txt": "-e .[none]", "pyproject.toml": project + backend})
			u.runs(map[string]string{"src/tuner/__init__.py": fmt.Sprintf(code, 1)}, "0.3.0 1", built)
			u.runs(map[string]string{"src/tuner/__init__.py": fmt.Sprintf(code, 2)}, "0.3.0 2", reused)
		})
	}
}

func TestLocalPackagesAreNeverStale(t *testing.T) {
	t.Parallel()
	u := newPackager(t, "slurm", "uv")
	u.withSetuptools()
	setup := func(name, first string) string {
		return fmt.Sprintf("%s\nimport setuptools\nsetuptools.setup(name=%q, packages=[%[2]q])", first, name)
	}
	// A generated module stands for a compiled one, which only the build's copy of the project has.
	generates := func(name string) string { return setup(name, "open('"+name+"/made.py', 'w').write('V = 7')") }
	u.job(`{environment: {requirements: r.txt}, run: "python -c 'import live, copied, compiled.made, own.made; print(live.V, copied.V, compiled.V, own.V, own.made.V)'"}`)
	u.runs(map[string]string{
		"r.txt": "-e .\n-e ./a\n./b\n-e ./c", "setup.py": generates("own"), "own/__init__.py": "V = 1",
		"a/setup.py": setup("live", ""), "a/live/__init__.py": "V = 1",
		"b/setup.py": setup("copied", ""), "b/copied/__init__.py": "V = 1",
		"c/setup.py": generates("compiled"), "c/compiled/__init__.py": "V = 1",
	}, "1 1 1 1 7", built)
	u.runs(map[string]string{"a/live/__init__.py": "V = 2", "own/__init__.py": "V = 2"}, "2 1 1 2 7", reused)
	u.runs(map[string]string{"b/copied/__init__.py": "V = 3", "c/compiled/__init__.py": "V = 3"}, "2 3 3 2 7", built)
}
