package importer

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/project/jobfile"
	"github.com/sortie/sortie/test/testenv"
)

// load reads a result as `sortie run job.yaml -- COMMAND` would.
func load(t *testing.T, r *Result, command ...string) *plan.Plan {
	t.Helper()
	job, problems := jobfile.Load(filepath.Join(testenv.Dir(t, map[string]string{"job.yaml": r.Job}), "job.yaml"), jobfile.Flags{Command: command})
	if job == nil {
		t.Fatalf("%v in:\n%s", problems, r.Job)
	}
	return job.Plan
}

func mustImport(t *testing.T, source string, command ...string) *Result {
	t.Helper()
	r, err := Import("in", []byte(source), Options{Command: command})
	testenv.Must(t, err)
	return r
}

// samples returns the sources in testdata, by path. Each has its job file beside it, as NAME.want.
func samples(t testing.TB) map[string]string {
	paths, _ := filepath.Glob("testdata/*.want")
	all := map[string]string{}
	for _, path := range paths {
		data, err := os.ReadFile(strings.TrimSuffix(path, ".want"))
		testenv.Must(t, err)
		all[path] = strings.ReplaceAll(string(data), "\r\n", "\n")
	}
	return all
}

func TestNodesAreKeptApartOnlyIfTheyWouldMakeTheSameFiles(t *testing.T) {
	for source, want := range map[string]bool{
		"num_nodes: 2\nsetup: git clone https://example.com/lib\nrun: python a.py":                             true,
		"num_nodes: 2\nrun: wget https://example.com/data && python a.py":                                      true,
		"num_nodes: 2\nsetup: pip install torch\nrun: python a.py":                                             false,
		"setup: git clone https://example.com/lib\nrun: python a.py":                                           false,
		"trainingInput: {scaleTier: STANDARD_1, pythonModule: a}\ncustomCommands: [mkdir data]":                true,
		"trainingInput: {scaleTier: STANDARD_1, pythonModule: a}\ncustomCommands: [apt-get install -y r-base]": false,
	} {
		c := &conversion{}
		_, err := c.convert(source)
		if got := c.job.find("workspace") != nil; err != nil || got != want {
			t.Errorf("%q: per-node is %v (%v)", source, got, err)
		}
	}
}

func TestWholeFilesHoweverTheyAreSaved(t *testing.T) {
	for path, source := range samples(t) {
		want, err := os.ReadFile(path)
		testenv.Must(t, err)
		wide, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+source)))
		tabbed := indentation().ReplaceAllStringFunc(source, func(s string) string { return strings.ReplaceAll(s, "  ", "\t") })
		forms := map[string]string{
			"clean":           source,
			"BOM and CRLF":    "\ufeff" + strings.ReplaceAll(source, "\n", "\r\n"),
			"UTF-16":          string(wide),
			"no last newline": strings.TrimSpace(source),
			"tabs":            strings.ReplaceAll(tabbed, "\n#SBATCH ", "\n#SBATCH\t"),
		}
		for form, saved := range forms {
			r := mustImport(t, saved)
			load(t, r, "true")
			if r.Job != strings.ReplaceAll(string(want), "\r\n", "\n") {
				t.Errorf("%s, %s: got\n%s", path, form, r.Job)
			}
		}
	}
}

func TestConversions(t *testing.T) {
	tuned := func(param string) string {
		return "trainingInput: {hyperparameters: {params: [{parameterName: x, " + param + "}]}}"
	}
	const gcp = "provider: {type: gcp}\n"
	for _, c := range [][2]string{
		{"trainingInput: {scaleTier: STANDARD_1}", "num_nodes: 4|ps:|primary: true"},
		{"trainingInput: {scale_tier: basic_gpu}", "accelerators: T4:1|no K80|!roles"},
		{"trainingInput: {scaleTier: BASIC_TPU}", "tpu-v2-8|--kind gce"},
		{"trainingInput: {masterType: big, useChiefInTfConfig: true}", "no such machine|task_type: chief"},
		{`{"trainingInput": {"pythonModule": "a", "args": ["--job-dir=gs://b/c", "-v"]}}`, `run: python3 -m a --job-dir "$SORTIE_OUTPUT" -v`},
		{"trainingInput: {args: [--n, 1]}", "the arguments --n 1"},
		{"customCommands: [[pip, install, a b]]", "- pip install 'a b'"},
		{tuned("type: INTEGER, minValue: 8.0, maxValue: 8"), "x: 8\n"},
		{tuned("type: DOUBLE, minValue: 20.e9, maxValue: 20.e9"), "x: 20000000000\n"},
		{tuned("type: DOUBLE, minValue: 1.e-3, maxValue: 1.e-3"), "x: 1.e-3\n"},
		{tuned("type: DISCRETE, discreteValues: [32.0, 1e3, 0.5, 1e30]"), "x: [32, 1000, 0.5, 1e30]"},
		{tuned("categoricalValues: ['3.0', '1e3']"), "x: [3.0, 1e3]"},
		{tuned("maxValue: 1, scaleType: UNIT_LOG_SCALE"), "min: 0|it is linear"},
		{tuned("categoricalValues: ['null', 'a, b']"), "- 'null'|- a, b"},
		{tuned("type: DOUBLE"), "no values|!\nsweep:"},

		{gcp + "head_node: {machineType: n1-standard-2}\nworker_nodes: {}\nmin_workers: 3", "instance_type: n1-standard-2|num_nodes: 3"},
		{gcp + "available_node_types: {ray: {node_config: {acceleratorConfig: {type: V4, topology: 2x2x2}, runtimeVersion: base}}}", "head:|tpu-v4-16|runtime_version: base"},
		{gcp + "available_node_types: {h: {}, v4-8: {max_workers: 9}, v4-512: {max_workers: 9}}", "v4_8:\n    num_nodes: 1|v4-512: it starts with no nodes|!v4_512"},
		{"provider: {type: aws}\navailable_node_types: {a: {resources: {GPU: 1}, node_config: {InstanceType: p3.2xlarge}}}", "accelerators: 1|another cloud's|--kind slurm"},

		{"run: a\nresources: {accelerators: {L4:1, T4:2}, memory: 512+}", "accelerators: L4:1|(T4:2): only the first|memory: 512GB"},
		{"run: a\nresources: {accelerators: 'T4:0.5', memory: 4x}", "accelerators: T4\n|a whole one|\"4x\" is not a size"},
		{"run: a\nresources: {any_of: [{cloud: aws, cpus: 2}, {cloud: gcp}]}", "cpus: 2|(aws)|any_of[1]"},
		{"run: a\nsecrets: {HF: hunter2}\napi_key: hunter2", "secrets: [HF]|api_key|!hunter2"},
		{"setup: sudo apt-get install a\nrun: b", "line 1: sudo: a job has no root"},
		{"run: ~/sky_templates/ray/start_cluster", "~/sky_templates: only SkyPilot's|`framework: ray`"},
		{"run: python a.py --out /tmp/checkpoints", "/tmp/checkpoints: what is written in /tmp does not come home"},
		{"run: conda activate a; deepspeed --hostfile h", "conda: SkyPilot puts|--hostfile: sortie sets up no ssh"},
		{"run: |\n  # sudo apt install a\n  python adapt.py", "!Not carried over"},
		{"run: a /d\nfile_mounts: {/d: 'r2://b'}", "nothing at that path|run: a /d"},
		{"run: a\nrun: b\nworkdir: nowhere", "already on line 1|no such folder"},
	} {
		expectPieces(t, mustImport(t, c[0]), c[1])
	}
}

// expectPieces checks that a job loads and has each piece of want, but none that starts with !. A | ends a piece.
func expectPieces(t *testing.T, r *Result, want string) {
	t.Helper()
	load(t, r, "true")
	for piece := range strings.SplitSeq(want, "|") {
		piece, unwanted := strings.CutPrefix(piece, "!")
		if strings.Contains(r.Job, piece) == unwanted {
			t.Errorf("wrong about %q, of %q:\n%s", piece, want, r.Job)
		}
	}
}

func TestCommandsThatAreReplacedAreListed(t *testing.T) {
	for _, source := range []string{"#SBATCH -c 1\npython a.py", "run: python a.py"} {
		if job := mustImport(t, source, "python", "b.py").Job; !strings.Contains(job, "the file's own commands") {
			t.Errorf("%q gave:\n%s", source, job)
		}
	}
}

func TestACommandReachesEveryRole(t *testing.T) {
	p := load(t, mustImport(t, "trainingInput: {scaleTier: STANDARD_1, jobDir: gs://b/c, args: [\"it's\"]}", "python", "a b.py"))
	if want := `python 'a b.py' 'it'\''s' --job-dir "$SORTIE_OUTPUT"`; !p.Roles[0].Primary || string(p.Roles[2].Command.Script) != want {
		t.Errorf("got %+v", p.Roles)
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct{ source, id, says string }{
		{"", problem.UnknownKind, "not a kind"},
		{"import os\nprint(1)", problem.UnknownKind, "not a kind"},
		{"hyperparameters: {lr: 1}", problem.UnknownKind, "not a kind"},
		{"run: a\nsweep: {}", problem.UnknownKind, "already a job file"},
		{"trainingInput:\n  a: b: c", problem.BadYAML, "in:2"},
		{"trainingInput:\n  workerCount: ${WORKERS}", problem.UnexpandedVariable, "in:2: trainingInput.workerCount has the unexpanded variable ${WORKERS}"},
		{"#SBATCH -t $LIMIT\na", problem.UnexpandedVariable, "$LIMIT"},
		{"file_mounts:\n  /d: gs://${BUCKET}", problem.UnexpandedVariable, "${BUCKET}"},
		{"#!/bin/sh\nN=2\ncat >c.yaml <<EOF\ntrainingInput:\n  workerCount: ${N}\nEOF\n", problem.UnexpandedVariable, "${N}"},
		{"date\nsbatch <<EOF\n#SBATCH -c 1\nEOF\n", problem.UnknownKind, "a script that writes"},
		{strings.Repeat("#", MaxBytes+1), problem.FileTooLarge, "1 MiB"},
	} {
		_, err := Import("in", []byte(c.source), Options{})
		if !problem.Has(err, c.id) || !strings.Contains(err.Error(), c.says) || problem.First(err).Fix == "" {
			t.Errorf("%.80q: got %v", c.source, err)
		}
	}
}

// FuzzImport checks that whatever imports also loads.
func FuzzImport(f *testing.F) {
	for _, source := range samples(f) {
		f.Add(source)
	}
	f.Fuzz(func(t *testing.T, source string) {
		if r, err := Import("in", []byte(source), Options{}); err == nil && !strings.Contains(r.Job, "\nworkdir:") {
			load(t, r, "true")
		}
	})
}

func FuzzTextStaysText(f *testing.F) {
	for _, s := range []string{"", "~", "null", "a: b #c", "${HOME} $$", "'\"\\", "a \n\tb\n", " a\nb", "a\n\n", "a\n \nb", "\u00a0é\u2028😀\x1b", "- a", "[", "<<"} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		s = strings.ToValidUTF8(strings.ReplaceAll(s, "\x00", ""), "")
		if len(s) > 1<<16 {
			return
		}
		c := &conversion{}
		c.setEnv("A", s)
		c.job.set("setup", []string{s, "b"})
		c.lose(1, "%s", s)
		setup := load(t, c.result(), "true").Roles[0].Setup
		if !slices.Equal(setup.Envs, []plan.Env{plan.Literal("A", s)}) || string(setup.Steps[0]) != s {
			t.Errorf("%q became %+v", s, setup)
		}
	})
}
