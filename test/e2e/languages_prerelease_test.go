//go:build e2e && prerelease && linux

package e2e

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/sortie/sortie/test/testenv"
)

func wheelName() string {
	arch := map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[runtime.GOARCH]
	tags := strings.ReplaceAll("manylinux2014_ARCH.manylinux_2_17_ARCH.musllinux_1_1_ARCH", "ARCH", arch)
	return "sortie-" + released + "-py3-none-" + tags + ".whl"
}

const pythonOnTheCluster = `
import sortie

run = sortie.submit({"run": "echo $SLURM_JOB_ID | tee job"})
ended = run.wait()
assert ended["state"] == "succeeded", ended
assert run.logs() == (run.collect() / "work/job").read_text() == ended["native_id"] + "\n"
print(sortie.program())
`

func TestWheelRunsAJobFromTheShellAndFromPythonWithNoGo(t *testing.T) {
	t.Parallel()
	wheels := filepath.Dir(releaseFileNamed(t, wheelName()))
	releaseFileNamed(t, "sortie-"+released+"-py3-none-win_amd64.whl")
	venv, onlySSH := testenv.Dir(t, nil), t.TempDir()
	mustTool(t, venv, nil, testenv.Program(t, "python3"), "-m", "venv", venv)
	mustTool(t, venv, nil, venv+"/bin/pip", "install", "--disable-pip-version-check", "--no-index", "--find-links", wheels, "sortie")
	testenv.Must(t, os.Symlink(testenv.Program(t, "ssh"), filepath.Join(onlySSH, "ssh")))

	u := newUserOf(t, ownRig(t), "slurm")
	u.env = append(u.env, "PATH="+onlySSH, "GOROOT=/nowhere") // The environment is not activated, as in a notebook.
	sortie := u.installed(venv + "/bin/sortie")
	sortie.isReleased(t, "linux/"+runtime.GOARCH)
	if s := sortie.runsAJob(u); strings.Contains(s.stderr.String(), "compiling") {
		t.Error(s)
	}
	u.installed(venv+"/bin/python")("-c", pythonOnTheCluster).exits(0).prints(venv + "/bin/sortie\n")

	// A user's type checker finds the annotations.
	u.write(map[string]string{"typed.py": "import sortie\nreveal_type(sortie.get().wait()['exit_code'])\n"})
	revealed := mustTool(t, u.dir, nil, testenv.Tools(t, "lint")+"/mypy", "--strict", "--python-executable", venv+"/bin/python", "typed.py")
	if !strings.Contains(revealed, "int | None") {
		t.Error(revealed)
	}
}

func TestWheelInstallsAsAToolOfUV(t *testing.T) {
	t.Parallel()
	wheels, home := filepath.Dir(releaseFileNamed(t, wheelName())), t.TempDir()
	env := []string{"UV_TOOL_DIR=" + home + "/tools", "UV_TOOL_BIN_DIR=" + home + "/bin", "UV_CACHE_DIR=" + home + "/cache", "UV_OFFLINE=1"}
	mustTool(t, home, env, testenv.Tools(t, "installers")+"/uv", "tool", "install", "--no-index", "--find-links", wheels, "sortie")
	newUser(t, "local").installed(home+"/bin/sortie").isReleased(t, "linux/"+runtime.GOARCH)
}

const rOnTheCluster = `
library(sortie)

run <- sortie_train()
sortie_logs(run)
model <- readRDS(file.path(sortie_collect(run), "work", "model.rds"))
stopifnot(round(coef(model)[["speed"]], 2) == 3.93, nzchar(sortie_status(run)$native_id))

writeLines(c(
  'degree <- as.integer(sub("--degree=", "", commandArgs(TRUE)))',
  'fit <- lm(dist ~ poly(speed, degree), cars)',
  'writeLines(sprintf(\'{"r2": %f}\', summary(fit)$r.squared), Sys.getenv("SORTIE_METRICS"))'
), "tune.R")
sweep <- sortie_train("tune.R", job = list(sweep = list(metric = "r2", goal = "maximize", params = list(degree = 1:3))))
sortie_wait(sweep)
trials <- sortie_trials(sweep)
cat("degrees:", trials$degree, "best:", round(trials$value[1], 2), "\n")
`

func TestRPackagePassesItsCheckAndTrainsOnACluster(t *testing.T) {
	t.Parallel()
	work := t.TempDir()
	// The check is given an empty repository, or it would ask the public ones for their packages.
	testenv.Write(t, work, map[string]string{
		"profile.R":                       `options(repos = c(CRAN = "file://` + work + `/repository"))`,
		"repository/src/contrib/PACKAGES": "",
		"library/.keep":                   "",
	})
	env := []string{"SORTIE_PROGRAM=" + quickBinary(), "LC_ALL=C.UTF-8", "R_PROFILE_USER=" + work + "/profile.R", "R_LIBS=" + work + "/library"}
	mustTool(t, work, env, testenv.Program(t, "R"), "CMD", "build", inRepository(t, "r"))
	tarballs, err := filepath.Glob(work + "/sortie_*.tar.gz")
	testenv.Must(t, err)

	if report := mustTool(t, work, env, "R", "CMD", "check", "--no-manual", tarballs[0]); !strings.Contains(report, "Status: OK") {
		t.Error(report)
	}
	mustTool(t, work, nil, "grep", "-x", "all passed", "sortie.Rcheck/tests/local.Rout")

	mustTool(t, work, env, "R", "CMD", "INSTALL", tarballs[0])
	u := newUser(t, "slurm")
	u.env = append(u.env, env...)
	u.copyExample("r-model")
	testenv.Write(t, work, map[string]string{"session.R": rOnTheCluster})
	u.commandOf("Rscript", work+"/session.R").start().wait().exits(0).
		says("50 rows from 3 files: 3.93 ft for each mph", "degrees: 3 2 1 best: 0.67")
}
