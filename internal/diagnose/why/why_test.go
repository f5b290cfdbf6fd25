package why

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/diagnose"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/project/files"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/test/testenv"
)

// failedCase returns a failed run of one role, whose snapshot has these files.
func failedCase(sent map[string]string) Case {
	c := Case{
		Plan:    &plan.Plan{Workspace: plan.Shared, Roles: []plan.Role{{Name: "main", Nodes: 2, ProcsPerNode: 1}}},
		Project: func() *Project { return nil },
		Sent: func(name string) (string, bool) {
			content, ok := sent[name]
			return content, ok
		},
	}
	c.View.State = run.Failed
	return c
}

// logged returns what the logs say when a rule has matched, and has taken one value from the line.
func logged(cause, key, value string) diagnose.Diagnosis {
	d := diagnose.Diagnosis{Cause: cause, Summary: "as logged"}
	d.Kind = diagnose.Specific
	d.Values = map[string]string{key: value}
	return d
}

var unexplained = diagnose.Diagnosis{Cause: diagnose.Unknown}

// expect checks a part of "cause | summary | fix".
func expect(t *testing.T, d diagnose.Diagnosis, want string) {
	t.Helper()
	if got := d.Cause + " | " + d.Summary + " | " + d.Fix; !strings.Contains(got, want) {
		t.Errorf("got %q, want %q in it", got, want)
	}
}

func TestTheEndingOverrulesTheLogsOrFillsInForThem(t *testing.T) {
	specific := logged("disk-full", "", "")
	for _, ending := range []struct {
		summary run.Summary
		logs    diagnose.Diagnosis
		want    string
	}{
		{run.Summary{State: run.Failed}, specific, "disk-full | as logged"},
		{run.Summary{State: run.Failed, Reason: run.ReasonTimeLimit}, specific, "time-limit | the job reached"},
		{run.Summary{State: run.Failed, Reason: run.ReasonOutOfMemory}, specific, "host-oom | the job used more"},
		{run.Summary{State: run.Failed, Reason: run.ReasonPreempted}, specific, "preempted | "},
		{run.Summary{State: run.Failed, Reason: run.ReasonNodeLost}, specific, "disk-full | as logged"},
		{run.Summary{State: run.Failed, Reason: run.ReasonNodeLost}, unexplained, "node-failure | "},
		{run.Summary{State: run.Failed, ExitCode: new(137)}, unexplained, "host-oom | the process was killed"},
		{run.Summary{State: run.Failed, ExitCode: new(139)}, unexplained, "PYTHONFAULTHANDLER"},
		{run.Summary{State: run.Failed}, unexplained, "the job failed, and its log does not say why"},
		{run.Summary{State: run.Cancelled}, unexplained, "the run is cancelled, and nothing"},
		{run.Summary{State: run.Running}, specific, "disk-full | as logged"},
	} {
		c := failedCase(nil)
		c.View.Summary = ending.summary
		expect(t, c.Explain(ending.logs), ending.want)
	}
}

func TestAKillIsForMemoryOnlyIfMuchWasUsed(t *testing.T) {
	c := failedCase(nil)
	c.View.ExitCode = new(137)
	c.Plan.Target.Traits.MayEvict = true
	c.Plan.Roles[0].Resources.Memory = 4 * units.GB

	c.View.Roles = []run.RoleView{{Peak: &run.Usage{Memory: 3 * units.GB}}}
	expect(t, c.Explain(unexplained), "peak memory was 3 GB of 4 GB | ask for more, as in `--mem 8GB`")
	c.View.Roles[0].Peak.Memory = units.GB
	expect(t, c.Explain(unexplained), "so it was probably not for memory")
}

func TestAMissingModuleIsSoughtInTheLists(t *testing.T) {
	c := failedCase(map[string]string{"requirements.txt": "Scikit_Learn>=1\n# pyyaml\n"})
	sklearn := logged("python-module-missing", "module", "sklearn.svm")
	expect(t, c.Explain(sklearn), "add `environment: {requirements: requirements.txt}`")

	c.Plan.Roles[0].Environment.Requirements = "requirements.txt"
	expect(t, c.Explain(sklearn), "| as logged |")
	expect(t, c.Explain(logged("python-module-missing", "module", "yaml")), "add pyyaml to requirements.txt")
}

func TestAMissingFileIsSoughtOnThisMachine(t *testing.T) {
	dir := testenv.Dir(t, map[string]string{
		".sortieignore": "data/\nlocal.py\n",
		"data/a.csv":    "",
		"local.py":      "",
		"new.txt":       "",
		"sent.txt":      "",
	})
	tree := files.Scan(t.Context(), files.Options{Dir: dir, MaxBytes: 1 << 20, MaxFiles: 100})
	c := failedCase(map[string]string{"sent.txt": ""})
	c.Project = func() *Project { return &Project{Dir: tree.Dir, Files: tree.Files, LeftOut: tree.LeftOut} }

	for name, want := range map[string]string{
		"/runs/id/job/files/work/data/a.csv": "add `inputs: {data: ./data}`, or a line `!data/a.csv`",
		"./new.txt":                          "new.txt is in the project now",
		".git/HEAD":                          "$SORTIE_GIT_COMMIT",
		"sent.txt":                           "| as logged |",
		"nowhere.txt":                        "| as logged |",
	} {
		expect(t, c.Explain(logged("file-not-found", "path", name)), want)
	}
	expect(t, c.Explain(logged("python-module-missing", "module", "local")), "| add a line `!local.py`")
}

func TestThePlanExplainsWhatTheJobLacked(t *testing.T) {
	c := failedCase(nil)
	c.Plan.Target.Traits.MayEvict = true
	role := &c.Plan.Roles[0]
	role.Command.Script = `train --lr="$LR"`
	role.Display = plan.EGLDisplay
	role.Inputs = []plan.Input{{Name: "set", Data: plan.Data{Tree: "abc"}}}

	emptyFlag := logged("bad-arguments", "flag", "--lr")
	emptyFlag.Rule = "empty-flag-value"
	expect(t, c.Explain(emptyFlag), "$LR is not set in this job")
	expect(t, c.Explain(logged("gpu-not-visible", "", "")), "the job asked for none")
	expect(t, c.Explain(logged("no-display", "", "")), "set `display: virtual`")
	expect(t, c.Explain(logged("permission-denied", "path", "/cache/inputs/abc/x")), "writes to $SORTIE_INPUT_SET/x,")
}

func TestASetupThatFailsOnlyWhenRepeatedIsExplained(t *testing.T) {
	c := failedCase(nil)
	c.Plan.Roles[0].Setup.Steps = []text.Raw{"mkdir out"}
	c.View.Reason = run.ReasonSetupFailed

	c.View.Cause = &plan.Process{Role: "main", Index: 1}
	expect(t, c.Explain(unexplained), "set `workspace: per-node`")
	c.View.Cause.Index = 0
	expect(t, c.Explain(unexplained), "its log does not say why")
}

func TestSettingsHaveTheJobFilesNames(t *testing.T) {
	p := failedCase(nil).Plan
	p.Roles[0].Resources = plan.Resources{GPUs: 4, GPUType: "A100"}
	p.Roles[0].Secrets = []string{"KEY"}
	before := Settings(p)
	want := map[string]string{"num_nodes": "2", "procs_per_node": "1", "accelerators": "A100:4", "$KEY": "***"}
	if !maps.Equal(before, want) {
		t.Errorf("the settings are %v", before)
	}

	p.Retries = 1
	p.Roles[0].Resources = plan.Resources{}
	if got := Differing(before, Settings(p)); !slices.Equal(got, []string{"accelerators", "retries"}) {
		t.Errorf("they differ in %q", got)
	}
}

func TestTheProjectsOwnModuleIsNotSoughtInAnIndex(t *testing.T) {
	for file, want := range map[string]string{
		"tuner/__init__.py": "`envs: {PYTHONPATH: .}`",
		"src/tuner.py":      "`envs: {PYTHONPATH: src}`",
		"other.py":          "add tuner to requirements.txt",
	} {
		c := failedCase(map[string]string{file: "", "requirements.txt": "numpy"})
		c.Plan.Roles[0].Environment.Requirements = "requirements.txt"
		expect(t, c.Explain(logged("python-module-missing", "module", "tuner")), want)
	}
}
