//go:build unix

package target_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/target"
	"github.com/sortie/sortie/test/testenv"
)

// shellWorld is a host whose only programs are a shell and these, and whose home folder is empty.
func shellWorld(t *testing.T, programs map[string]string) *world {
	bin := testenv.Dir(t, programs)
	for _, name := range []string{"sh", "bash"} {
		if found, err := exec.LookPath(name); err == nil {
			testenv.Must(t, os.Symlink(found, filepath.Join(bin, name)))
		}
	}
	t.Setenv("HOME", testenv.Dir(t, nil))
	t.Setenv("PATH", bin)
	for _, name := range []string{"CONDA_EXE", "BASH_ENV"} {
		t.Setenv(name, "")
	}
	return newWorld(t, onHost)
}

func (w *world) check(p *plan.Plan, probes ...target.Probe) target.Report {
	report, err := w.site.Check(w.ctx, target.CheckRequest{Plan: p, Probes: probes})
	w.must(err)
	return report
}

// summary lists some problems by their severities and ids.
func summary(problems problem.List) []string {
	var lines []string
	for _, p := range problems {
		lines = append(lines, string(p.Severity)+" "+p.ID)
	}
	return lines
}

func TestCheckReportsOnTheHostAndQueuesNothing(t *testing.T) {
	w := shellWorld(t, map[string]string{"train": "#!/bin/sh\n"})
	w.put(packKey, "code")
	probe := target.Probe{
		Setup:    plan.Setup{Steps: []text.Raw{"export FULL=1 EMPTY="}},
		Programs: []string{"train", "absent"},
	}
	report := w.check(w.submission(id).Plan, probe)

	w.equal("the problems", summary(report.Problems), []string(nil))
	w.equal("the packs", report.Packs, map[string]int64{pack: 4})
	w.equal("the request", report.Request.Key, run.Key{Run: id})
	probed := report.Probed[0]
	w.equal("the paths", probed.Paths, map[string]string{"train": os.Getenv("PATH") + "/train", "absent": ""})
	isFull, isSet := probed.Variables["EMPTY"]
	w.equal("the variables", []bool{probed.Variables["FULL"], isSet, isFull}, []bool{true, true, false})
	w.wantJobs(0)
	w.wantNoRuns()
}

func TestCheckFindsWhatTheHostLacks(t *testing.T) {
	w := shellWorld(t, nil)
	for name, c := range map[string]struct {
		needs plan.Needs
		setup plan.Setup
		want  string
	}{
		"conda":   {needs: plan.Needs{Environment: plan.Environment{Conda: "env.yml"}}, want: "error command-not-found"},
		"R":       {needs: plan.Needs{Environment: plan.Environment{R: "renv.lock"}}, want: "error command-not-found"},
		"Python":  {needs: plan.Needs{Environment: plan.Environment{Python: "3.12"}}, want: "error command-not-found"},
		"engine":  {needs: plan.Needs{Image: &plan.Image{Format: plan.Registry}}, want: "error no-container-engine"},
		"display": {needs: plan.Needs{Display: plan.VirtualDisplay}, want: "error no-display"},
		"mount":   {needs: plan.Needs{Mounts: []plan.Mount{{Host: "/no/such/folder"}}}, want: "error file-not-found"},
		"step":    {setup: plan.Setup{Steps: []text.Raw{"exit 3"}}, want: "warning setup-failed"},
		"modules": {setup: plan.Setup{Modules: []string{"cuda"}}, want: "error unknown-module"},
	} {
		p := w.submission(id).Plan
		p.Roles[0].Needs = c.needs
		report := w.check(p, target.Probe{Setup: c.setup})
		w.equal(name, slices.Compact(summary(report.Problems)), []string{c.want})
	}
}

func TestCheckReportsEveryUnknownModuleWithThoseOnOffer(t *testing.T) {
	const module = `#!/bin/sh
case $1 in -t) echo /opt/modules: cuda/ cuda/12 gcc/13; exit;; esac
echo unknown module; exit 1
`
	w := shellWorld(t, map[string]string{"module": module})
	report := w.check(w.submission(id).Plan, target.Probe{Setup: plan.Setup{Modules: []string{"CUDA/9", "fortran"}}})
	w.equal("the problems", summary(report.Problems), []string{"error unknown-module", "error unknown-module"})
	w.equal("the first", report.Problems[0].Message, "there cannot load the module CUDA/9")
	w.contains("its fix", report.Problems[0].Fix, "it offers cuda/12; ")
	w.contains("the second's fix", report.Problems[1].Fix, "gcc/13")
}

func TestCheckRefusesARootThatCannotBeWritten(t *testing.T) {
	w := newWorld(t, onHost)
	w.put(run.Dir, "a file in the way")
	report := w.check(w.submission(id).Plan)
	w.equal("the problems", summary(report.Problems), []string{"error permission-denied"})
	w.contains("the message", report.Problems[0].Message, "cannot write to the root")
}

func TestCloudCheckRefusesWhatOnlyAHostHas(t *testing.T) {
	w := newWorld(t, onCloud)
	w.put(packKey, "code")
	p := w.submission(id).Plan
	p.Roles[0].Setup.Modules = []string{"cuda"}
	p.Roles[0].Mounts = []plan.Mount{{Host: "/data"}}
	p.Roles[0].Image = &plan.Image{Given: "old.sif", Format: plan.SIF}

	report := w.check(p)
	const want = "there has no `module` command; there has no host to mount folders from; there has no way to run old.sif"
	w.equal("the problems", report.Problems.Error(), want)
	w.equal("the packs", report.Packs, map[string]int64{pack: 4})
}

func TestCloudWithoutCredentialsSaysSoOnceAndAsksNoMore(t *testing.T) {
	w := newWorld(t, onFleet)
	w.fake.Fail("LogIn", problem.Errorf(problem.NoCredentials, "no credentials"))
	report := w.check(w.submission(id).Plan)
	w.equal("the problems", summary(report.Problems), []string{"error no-credentials"})
	w.equal("the request", report.Request.Key, run.Key{Run: id})

	_, err := w.site.Survey(w.ctx, w.config.Target)
	w.wantProblem(err, problem.NoCredentials)
	w.equal("the calls", w.fake.Calls(), []string{"LogIn", "LogIn"})
}

func TestSurveyDescribesTheHost(t *testing.T) {
	w := shellWorld(t, map[string]string{"podman": "#!/bin/sh\n"})
	scratch := testenv.Dir(t, nil)
	home := os.Getenv("HOME")
	testenv.Write(t, home, map[string]string{"scratch/file": ""})
	login := shell.Current().With(shell.Environ{"SCRATCH": scratch, "WORK": scratch, "USER": ""})
	for _, name := range []string{"PSCRATCH", "CSCRATCH", "VSC_SCRATCH", "GLOBAL_SCRATCH", "SCRATCH_DIR"} {
		delete(login, name)
	}
	host := &backend.Host{Env: login, JobEnv: login, LoginEnv: func() (shell.Environ, error) { return login, nil }}
	w.config.Root = "~/runs"
	site, err := target.OpenOn(host, w.config)
	w.must(err)

	broken := w.config.Target
	broken.Setup.Steps = []text.Raw{"exit 3"}
	survey, err := site.Survey(w.ctx, broken)
	w.must(err)
	w.equal("the problems", summary(survey.Problems), []string{"error setup-failed"})
	w.equal("the engines", survey.Engines, []string{"podman"})
	w.equal("the root", survey.Root.Path, home+"/runs")
	w.equal("the root is writable", survey.Root.Writable, true)
	w.equal("the cache is in the home", survey.CacheInHome, true)
	w.equal("the scheduler", survey.Scheduler, (*backend.Overview)(nil))
	w.equal("the number of scratch spaces", len(survey.Scratch), 1)
	w.equal("the scratch space", survey.Scratch[0].Name, "$SCRATCH")
}

func TestFindImageTellsARegistryFromAnyOtherServer(t *testing.T) {
	w := newWorld(t, onHost)
	for status, want := range map[int]bool{http.StatusUnauthorized: true, http.StatusForbidden: false} {
		respond := func(response http.ResponseWriter, _ *http.Request) { response.WriteHeader(status) }
		server := httptest.NewServer(http.HandlerFunc(respond))
		t.Cleanup(server.Close)
		answer, err := w.site.FindImage(w.ctx, target.ImageQuery{Ref: server.Listener.Addr().String() + "/image"})
		w.must(err)
		w.equal(http.StatusText(status), answer, target.ImageAnswer{Reachable: want})
	}
}
