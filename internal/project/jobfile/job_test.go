package jobfile

import (
	"encoding/binary"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/test/testenv"
)

func load(t *testing.T, yaml string, flags Flags) (*Job, problem.List) {
	t.Chdir(testenv.Dir(t, map[string]string{"sortie.yaml": yaml}))
	return Load("", flags)
}

func mustLoad(t *testing.T, yaml string, flags Flags) *plan.Plan {
	t.Helper()
	job, problems := load(t, yaml, flags)
	testenv.Must(t, problems.Err())
	return job.Plan
}

const clean = `name: café
envs: {PY: 3.10, LR: 1.0e-5, FLAG: no, AT: 12:00:00, OCT: 010, NIL: "null"}
resources:
  memory: 1GB
  time: 12:00:00
run: |
  echo one
  echo two
`

func TestValuesKeepTheirText(t *testing.T) {
	p := mustLoad(t, clean, Flags{})
	if got := fmt.Sprint(p.Roles[0].Setup.Envs); got != "[{PY 3.10} {LR 1.0e-5} {FLAG no} {AT 12:00:00} {OCT 010} {NIL null}]" || p.Time != 12*time.Hour {
		t.Error(got, p.Time)
	}
	if got := mustLoad(t, "run: [python, t.py, 1.0e-5, no, ~, 3.10, '']", Flags{}).Roles[0].Command.String(); got != "python t.py 1.0e-5 no '~' 3.10 ''" {
		t.Error(got)
	}
}

func TestFileAsPeopleSaveIt(t *testing.T) {
	want, forms := mustLoad(t, clean, Flags{}), testenv.SavedForms(clean)
	maps.Copy(forms, map[string]string{
		"1 gb": strings.Replace(clean, "1GB", "1 gb", 1), "1G": strings.Replace(clean, "1GB", "1G", 1),
		"pasted from a page": strings.ReplaceAll(clean, "\n  ", "\n\u00a0\u00a0"), "document marks": "---\n" + clean + "---\n",
	})
	for name, saved := range forms {
		if got := mustLoad(t, saved, Flags{}); !reflect.DeepEqual(got, want) {
			t.Errorf("%s gives\n%+v, want\n%+v", name, got, want)
		}
	}
}

func TestWrongFileGetsLineCauseAndFix(t *testing.T) {
	bomb := "a: &a [x, x, x, x, x, x, x, x, x]\n"
	for c := 'b'; c < 'z'; c++ {
		bomb += fmt.Sprintf("%c: &%[1]c [%s]\n", c, strings.Repeat(fmt.Sprintf("*%c, ", c-1), 9))
	}
	for _, c := range [][3]string{
		{"run: x\nresourcse: {}", `:2: unknown key "resourcse"`, `"resources"`},
		{"run: x\nresources:\n  cpus: 2\n  mem: 1G", `:4: resources: unknown key "mem"`, `"memory"`},
		{"name: a\r\nrun: echo caf\xe9", ":2: this line is not UTF-8", "save it as UTF-8"},
		{testenv.UTF16("run: x\n", binary.LittleEndian), ":1: this line is not UTF-8", "save it as UTF-8"},
		{"envs: {A: &b " + strings.Repeat("x", 500_000) + "}\nsetup: [" + strings.Repeat("*b,", 5000) + "]", "aliased beyond reason", "8 MiB"},
		{"? " + strings.Repeat("x", 500_000) + "\n: [" + strings.Repeat("1,", 5000) + "]", "aliased beyond reason", "8 MiB"},
		{"run: x\ngpus: 1", ":2: unknown", "accelerators"},
		{"run: x\nresources: {time: 60}", ":2: resources.time: \"60\" is ambiguous", "60s or 60m"},
		{"run: x\nresources: {time: 4:00}", "4 hours and 00 minutes, or 4 minutes", "4h00m"},
		{"run: x\nresources: {cpus: many}", ":2: resources.cpus", "whole number"},
		{"run: x\nresources: {accelerators: -1}", "not a request for GPUs", "A100:4"},
		{"run: x\nenvs:\n\tA: 1", ":3: this line is indented with a tab", "spaces"},
		{"```yaml\nrun: x\n```", ":1: this line is a Markdown code fence", "remove"},
		{"name: a\nenvs:\n  A: 1\n  B: 2\n C: 3\nrun: x", ":5:", "indentation"},
		{"name: a\nrun: echo loss: 1", ":2: mapping values", "quotes"},
		{"name: a\nrun: 'echo\nenvs: {}", ":2:", "close the quote"},
		{"run: x\nenvs: {A: ${HOME}}", ":2:", "needs quotes"},
		{"run: x\nrun: y", ":2: run: this key is already on line 1", "keep one"},
		{"run: x\nenvs: {A-B: 1}", ":2: envs.A-B", "letters"},
		{"run: x\nenvs: [A=1]", ":2: envs: this must be a mapping", "key: value"},
		{"run: x\nenvs: {DATA: }", ":2: envs.DATA is null", "--env DATA="},
		{"run: x\nsetup:\n- echo a: b", ":3: setup[0]", "quotes"},
		{"run:\n- pip install x\n- python t.py", ":1: run: a list is the words of one command", "run: |"},
		{"run: x\n---\nrun: y", ":2: a second document", "---"},
		{"run: x\nworkdir: nowhere", "nowhere is not a folder", "workdir"},
		{"roles: {a: {run: x, resume: true}}", `roles.a: unknown key "resume"`, "whole run"},
		{"{run: x, resume: {signal: KILL}}", "resume.signal", "USR1"},
		{"{framework: ray, run: x, roles: {a: {}, b: {}}}", "no head", "primary"},
		{"", "nothing to run", "sortie run -- "},
		{"just text", ":1: this must be a mapping", "key: value"},
		{bomb, "aliased beyond reason", "levels"},
		{"a: &a [*a]", "aliased beyond reason", "levels"},
		{"run: " + strings.Repeat("[", 50) + strings.Repeat("]", 50), "nested or aliased", "levels"},
		{"run: x\n#" + strings.Repeat("x", 1<<20), "over the limit of 1 MiB", "files of their own"},
	} {
		_, problems := load(t, c[0], Flags{})
		if problems.Err() == nil || !strings.Contains(problems[0].Message, c[1]) || !strings.Contains(problems[0].Fix, c[2]) {
			t.Errorf("%.60q gives %#v", c[0], problems)
		}
	}
}

func TestAllFaultsAreReportedTogether(t *testing.T) {
	_, problems := load(t, "naem: a\nrun: x\nresources: {cpus: 0, memory: lots}\nenvs: {A: ~}", Flags{Time: "60"})
	if len(problems) != 5 {
		t.Error(problems)
	}
}

func TestFlagsBeatTheFile(t *testing.T) {
	p := mustLoad(t, `
envs: {A: file, B: null}
resources: {cpus: 8+, accelerators: 'a100:4', time: 1h}
run: shared
roles:
  actor: &actor {resources: {accelerators: 0, partition: cpu}, num_nodes: 3}
  eval: {<<: *actor, num_nodes: 1}
  learner: {primary: true}
`, Flags{GPUs: "V100", Time: "2h", Envs: []string{"B=$x", "A=flag"}, Command: []string{"a b"}})
	var got []string
	for _, r := range p.Roles {
		asked := []any{r.Resources.CPUs, r.Resources.Memory, r.Resources.GPUs, r.Resources.GPUType, r.Resources.Partition}
		got = append(got, fmt.Sprint(r.Name, r.Nodes, asked, r.Setup.Envs, r.Command.Script))
	}
	const want = "learner1 [8 0 1 V100 ] [{A flag} {B $$x}]a b|actor3 [8 0 0  cpu] [{A flag} {B $$x}]shared|eval1 [8 0 0  cpu] [{A flag} {B $$x}]shared"
	if strings.Join(got, "|") != want || p.Time != 2*time.Hour {
		t.Error(strings.Join(got, "|"), p.Time)
	}
}

func TestFlagsForManyProcesses(t *testing.T) {
	r := mustLoad(t, "{run: train, framework: jax}", Flags{Framework: "torch", ProcsPerNode: "4"}).Roles[0]
	if r.Framework != plan.Torch || r.ProcsPerNode != 4 {
		t.Errorf("the role has %q and %d", r.Framework, r.ProcsPerNode)
	}
	if _, problems := load(t, "run: train", Flags{Framework: "pytorch"}); !strings.Contains(problems.Error(), "--framework") {
		t.Errorf("an unknown one gives %v", problems)
	}
}

func TestEnvFileAsPeopleSaveIt(t *testing.T) {
	with := func(content string) Flags {
		return Flags{EnvFiles: []string{filepath.Join(testenv.Dir(t, map[string]string{"env": content}), "env")}}
	}
	const file = "A=1 # c\n# note\n\nexport B = \"x \\\"y\\\" #z\"\nC='$D'\nE=\nF=é#b=c\n"
	forms := testenv.SavedForms(file)
	forms["as it is"], forms["trailing spaces"] = file, strings.ReplaceAll(file, "\n", " \t\n")
	for name, saved := range forms {
		if got := fmt.Sprint(mustLoad(t, "run: x", with(saved)).Roles[0].Setup.Envs); got != `[{A 1} {B x "y" #z} {C $$D} {E } {F é#b=c}]` {
			t.Errorf("%s gives %s", name, got)
		}
	}
	for saved, want := range map[string]string{
		"A=1\nB=caf\xe9\n": "env:2: this line is not UTF-8",
		"A=1\n" + testenv.UTF16("B=2\r\n", binary.LittleEndian): "env:2: this line is not UTF-8",
		testenv.UTF16("B=2\r\n", binary.LittleEndian):           "env:1: this line is not UTF-8",
		strings.Repeat("A=1\n", 300_000):                        "is over the limit of 1 MiB",
	} {
		if _, problems := load(t, "run: x", with(saved)); len(problems) != 1 || problems.Err() == nil || !strings.Contains(problems[0].Message, want) {
			t.Errorf("%.100q gives %v", saved, problems)
		}
	}
}

func TestWorkdir(t *testing.T) {
	home := testenv.Dir(t, map[string]string{"real/a": "", "jobs/job.yaml": "{workdir: ../linked, run: x}", "home.yaml": "{workdir: ., run: x}"})
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	t.Chdir(home)
	testenv.Must(t, os.Symlink("real", "linked"))
	if job, problems := Load("jobs/job.yaml", Flags{}); problems != nil || job.Workdir != filepath.Join(home, "real") {
		t.Errorf("a linked workdir gives %v, %v", job, problems)
	}
	if _, problems := Load("", Flags{Command: []string{"x"}}); !problem.Has(problems, "workdir-too-wide") {
		t.Errorf("the home folder gives %v", problems)
	}
	if _, problems := Load("home.yaml", Flags{}); problems != nil {
		t.Errorf("the home folder, named, gives %v", problems)
	}
}
