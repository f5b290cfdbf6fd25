//go:build e2e && linux

package e2e

import (
	"archive/zip"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/test/testenv"
)

// wheel returns a file name and a Python package that holds one constant, VERSION.
func wheel(t testing.TB, name, version, requires string) (file, content string) {
	var b bytes.Buffer
	archive, info := zip.NewWriter(&b), name+"-"+version+".dist-info/"
	if requires != "" {
		requires = "Requires-Dist: " + requires + "\n"
	}
	for path, text := range map[string]string{
		name + "/__init__.py": "VERSION = '" + version + "'\n", info + "RECORD": "",
		info + "METADATA": "Metadata-Version: 2.1\nName: " + name + "\nVersion: " + version + "\n" + requires,
		info + "WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
	} {
		w, err := archive.Create(path)
		testenv.Must(t, err)
		_, err = w.Write([]byte(text))
		testenv.Must(t, err)
	}
	testenv.Must(t, archive.Close())
	return name + "-" + version + "-py3-none-any.whl", b.String()
}

// withIndex gives the target a folder of wheels in place of an index, and returns
// the flags that lead pip and uv to it and to nothing else.
func (u *user) withIndex() []string {
	index := u.there + "/wheels"
	for _, w := range [][3]string{{"alpha", "1.0", "beta"}, {"alpha", "2.0", ""}, {"beta", "1.0", ""}} {
		file, content := wheel(u.t, w[0], w[1], w[2])
		testenv.Write(u.t, u.hostPath(index), map[string]string{file: content})
	}
	return []string{"--env", "PIP_NO_INDEX=1", "--env", "PIP_FIND_LINKS=" + index, "--env", "UV_OFFLINE=1", "--env", "UV_FIND_LINKS=" + index,
		"--env", "UV_PYTHON_DOWNLOADS=never", "--env", "UV_NO_CONFIG=1"}
}

// condaChannel makes a channel with one package, whose activation sets a variable.
const condaChannel = `
mkdir -p channel/{noarch,linux-64} pkg/{info,bin,etc/conda/activate.d}
printf '#!/bin/sh\necho "conda tool $FROM_HOOK"\n' >pkg/bin/tool; chmod +x pkg/bin/tool
echo 'export FROM_HOOK=activated' >pkg/etc/conda/activate.d/tool.sh
record='"name":"tool","version":"1","build":"0","build_number":0,"depends":[],"subdir":"noarch","noarch":"generic"'
echo "{$record}" >pkg/info/index.json; printf 'bin/tool\netc/conda/activate.d/tool.sh\n' >pkg/info/files
file=channel/noarch/tool-1-0.tar.bz2; tar -C pkg -cjf $file info bin etc
echo "{\"packages\":{\"tool-1-0.tar.bz2\":{$record,\"size\":$(stat -c %s $file),\"md5\":\"$(md5sum <$file | cut -c-32)\"}}}" >channel/noarch/repodata.json
echo '{}' >channel/linux-64/repodata.json
`

// cranRepository makes a repository with the example's package.
const cranRepository = `mkdir -p cran/src/contrib; tar -C "$0" -czf cran/src/contrib/holdout_1.0.tar.gz holdout
Rscript -e 'tools::write_PACKAGES("cran/src/contrib")'`

func (u *user) prepareThere(script string) {
	example, _ := filepath.Abs("../../examples/r-model")
	cmd := exec.Command("bash", "-ec", script, example)
	cmd.Dir = u.hostPath(u.there)
	if output, err := cmd.CombinedOutput(); err != nil {
		u.t.Fatalf("%v\n%s", err, output)
	}
}

func TestSecondRunOfEachKindOfEnvironmentBuildsNothing(t *testing.T) {
	t.Parallel()
	const versions = `python -c 'import alpha, beta, sys; print(alpha.VERSION, beta.VERSION, "/envs/" in sys.prefix)'`
	const loads = `Rscript -e 'cat(format(packageVersion("holdout")), grepl("/envs/", find.package("holdout")), "\n")'`
	requirements := map[string]string{"requirements.txt": "\ufeff-e .\r\n-r base.txt\r\n", "base.txt": "alpha==1.0", "pyproject.toml": "[project]\nname='mine'\nversion='1'"}
	pyproject := map[string]string{"pyproject.toml": "[project]\nname = 'mine'\nversion = '1'\ndependencies = ['alpha<2']"}
	for name, c := range map[string]struct {
		tools, prepare, environment, run, want string
		files                                  map[string]string
	}{
		"pip":               {"", "", "requirements: requirements.txt", versions, "1.0 1.0 True\n", requirements},
		"uv":                {"installers", "", "requirements: requirements.txt, python: '3.11'", versions, "1.0 1.0 True\n", requirements},
		"pyproject":         {"", "", "pyproject: pyproject.toml", versions, "1.0 1.0 True\n", pyproject},
		"pyproject with uv": {"installers", "", "pyproject: pyproject.toml", versions, "1.0 1.0 True\n", pyproject},
		"conda": {"installers", condaChannel, "conda: environment.yml", "tool", "conda tool activated\n",
			map[string]string{"environment.yml": "name: x\nchannels: ['file://THERE/channel', nodefaults]\ndependencies: [tool]"}},
		"DESCRIPTION": {"", cranRepository, "r: DESCRIPTION", loads, "1.0 TRUE \n",
			map[string]string{"DESCRIPTION": "Depends: R (>= 4)\nImports:\n  holdout (>= 1.0),\n  stats\n", ".Rprofile": "options(repos = 'file://THERE/cran')\n"}},
		"renv": {"renv", cranRepository, "r: renv.lock", loads, "1.0 TRUE \n", map[string]string{"renv.lock": `{
			"R": {"Version": "4.0.0", "Repositories": [{"Name": "lab", "URL": "file://THERE/cran"}]},
			"Packages": {"holdout": {"Package": "holdout", "Version": "1.0", "Source": "Repository", "Repository": "lab"}}}`}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := newUser(t, "slurm")
			flags := u.withIndex()
			if c.tools != "" {
				flags = append(flags, "--setup", "PATH="+testenv.Tools(t, c.tools)+":$PATH")
			}
			u.addTarget("there", flags...)
			u.prepareThere(c.prepare)
			for file, content := range c.files {
				u.write(map[string]string{file: strings.ReplaceAll(content, "THERE", u.there)})
			}
			u.ok("check", "--", "true").says("is not installed for the job")
			u.job("environment: {" + c.environment + "}")
			u.ok("run", "--", c.run).prints(c.want).says("building the environment")
			u.write(map[string]string{"train.py": "edited"})
			u.ok("run", "--env", "LR=2", "--", c.run).prints(c.want)
			u.ok("logs").prints(c.want)
		})
	}
}

// slowInstaller stands in for uv: it notes each build, and waits to be let through.
func (u *user) slowInstaller() (builds func() int, proceed func()) {
	wait, proceed := u.gate("proceed")
	testenv.Write(u.t, u.hostPath(u.there), map[string]string{"bin/uv": fmt.Sprintf(`#!/bin/bash
[[ $1 != venv ]] || exec mkdir -p "${@: -1}/bin"
echo >>%s/builds; echo installing; %s; echo whole >"$VIRTUAL_ENV/package"`, u.there, wait)})
	u.addTarget("there", "--installer", "uv", "--setup", "PATH="+u.there+"/bin:$PATH")
	u.write(map[string]string{"r.txt": "", "sortie.yaml": "{environment: {requirements: r.txt}, run: cat $VIRTUAL_ENV/package}"})
	return func() int {
		data, _ := os.ReadFile(u.hostPath(u.there + "/builds"))
		return len(data)
	}, proceed
}

func TestTenRunsAtOnceBuildOnce(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		builds, proceed := u.slowInstaller()
		u.ok("check")
		var submits []*session
		for range 10 {
			submits = append(submits, u.start("run", "-d"))
		}
		var ids []string
		for _, s := range submits {
			ids = append(ids, strings.TrimSpace(s.wait().exits(0).out()))
		}
		u.eventually("one is building", func() bool { return builds() > 0 })
		equal(t, "runs that are preparing", len(u.list("--state", "preparing")), 10)
		if u.link != nil { // the laptop is shut
			u.link.cut()
		}
		proceed()
		u.ok(append([]string{"wait"}, ids...)...)
		equal(t, "builds", builds(), 1)
	}, "local", "slurm")
}

func TestKilledCancelledAndPurgedBuildsAreNeverReused(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		builds, proceed := u.slowInstaller()
		killed := u.submit()
		u.start("logs", "-f").awaits("installing\n")
		u.kill(killed, syscall.SIGKILL, "runner agent")
		u.try("wait").exits(125).says("its build was killed")

		u.submit()
		u.awaitLog("installing", 1)
		u.ok("cancel")
		u.ended("cancelled cancelled")

		proceed()
		u.ok("run").prints("whole\n")
		equal(t, "builds", builds(), 3)
		u.try("run", "--", "touch $VIRTUAL_ENV/added") // which only root can
		u.ok("run", "--", "ls $VIRTUAL_ENV").prints("bin\npackage\n")
		packages, _ := filepath.Glob(u.hostPath(u.root + "/envs/*/*/venv/package"))
		packages = packages[len(packages)-1:]
		testenv.Must(t, os.Chmod(filepath.Dir(packages[0]), 0o755))
		testenv.Must(t, os.Remove(packages[0]))
		u.ok("run").prints("whole\n").says("no longer as it was built")

		environments := func() int {
			entries, _ := os.ReadDir(u.hostPath(u.root + "/envs"))
			return len(entries)
		}
		u.ok("gc", "--on", "there")
		equal(t, "environments while runs need them", environments(), 1)
		for _, r := range u.list() {
			u.ok("rm", "--force", r.ID)
		}
		u.ok("gc", "--on", "there")
		equal(t, "environments after gc", environments(), 0)
	}, "local", "slurm")
}

func TestBuildInsideTheJob(t *testing.T) {
	t.Parallel()
	u := newUser(t, "slurm")
	_, proceed := u.slowInstaller()
	u.addTarget("there", "--setup", "PATH="+u.there+"/bin:$PATH", "--build", "job")
	follower := u.start("run").awaits("installing")
	equal(t, "state", u.status().State, run.Running)
	proceed()
	follower.wait().exits(0).prints("whole\n")
}

func TestUnsatisfiableRequirementFailsBeforeAnyAllocation(t *testing.T) {
	t.Parallel()
	u := newUser(t, "slurm")
	u.addTarget("there", u.withIndex()...)
	u.write(map[string]string{"r.txt": "-r base.txt", "base.txt": "alpha==2.0", "sortie.yaml": "{environment: {requirements: r.txt}, run: 'true'}"})
	u.ok("run")
	u.write(map[string]string{"base.txt": "alpha==3.0"})
	u.try("run").exits(125)
	v := u.ended("failed setup-failed")
	if v.NativeID != "" || !strings.Contains(v.Message, "Could not find a version that satisfies the requirement alpha==3.0") || !strings.Contains(v.Message, "correct the file") {
		t.Errorf("%+v", v.Summary)
	}
	u.job("{environment: {requirements: gone.txt, python: 3.99}, secrets: [NOT_SET], inputs: {a: nope, b: 'target:/nope'}, run: 'true'}")
	u.finds(nil, "error file-not-found has no gone.txt", "error command-not-found python3.99", "error missing-secret export NOT_SET=",
		"error file-not-found the input a", "error file-not-found the input b, /nope")
}

func TestRequirementsOutsideTheProjectAreLeftAlone(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local")
	testenv.Program(t, "python3")
	outside := testenv.Dir(t, map[string]string{"r.txt": "-e .\n"}) + "/r.txt"
	testenv.Must(t, os.Symlink(outside, filepath.Join(u.dir, "r.txt")))
	u.job("{environment: {requirements: r.txt}, envs: {PIP_NO_INDEX: 1, UV_OFFLINE: 1}, run: 'true'}")
	u.try("run").exits(125).says("r.txt cannot be read in the project")
	data, _ := os.ReadFile(outside)
	equal(t, "the user's file", string(data), "-e .\n")
}

func TestRModelExample(t *testing.T) {
	everywhere(t, trainRModel, "slurm", "vertex")
}

func trainRModel(t *testing.T, u *user) {
	testenv.Program(t, "Rscript")
	u.copyExample("r-model")
	testenv.Must(t, os.Mkdir(filepath.Join(u.dir, "data", "empty"), 0o755))
	u.ok("run").says("50 rows from 3 files: 3.93 ft for each mph")
	if u.collected("work/model.rds") == "" {
		t.Error("the model is empty")
	}
	u.ok("rerun", "--", "ls", "data/").says("empty\n", "données\n")
}
