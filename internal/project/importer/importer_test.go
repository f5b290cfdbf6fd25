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
	r, err := Import("in", []byte(source), command)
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
	sbatch := func(options string, lines ...string) string {
		return "#SBATCH " + options + "\n" + strings.Join(append(lines, "python a.py"), "\n")
	}
	tuned := func(param string) string {
		return "trainingInput: {hyperparameters: {params: [{parameterName: x, " + param + "}]}}"
	}
	const gcp = "provider: {type: gcp}\n"
	// The job must have each piece of want, and none that starts with !.
	for _, c := range [][2]string{
		{sbatch("-t 90"), "time: 1h30m"},
		{sbatch("-t4:30"), "time: 4m30s"},
		{sbatch("--time 1:02:03"), "time: 1h2m3s"},
		{sbatch("--time=2-12"), "time: 2d12h"},
		{sbatch("--time=1-0:30"), "time: 1d30m"},
		{sbatch("--time=UNLIMITED"), "--sbatch-option=--time=UNLIMITED"},
		{sbatch("--mem=200"), "memory: 200MB"},
		{sbatch("--mem=1.5g"), "memory: 1536MB"},
		{sbatch("--mem=0"), "--sbatch-option=--mem=0"},
		{sbatch("-n 4 -c 2 --mem-per-cpu=512"), "cpus: 8|memory: 4GB|!procs_per_node"},
		{sbatch("-G 2 --mem-per-gpu=8G --cpus-per-gpu 3"), "cpus: 6|memory: 16GB"},
		{sbatch("--gres=gpu"), "accelerators: 1"},
		{sbatch("--gres gpu:v100"), "accelerators: v100:1"},
		{sbatch("--gres=gpu:2080ti:3"), "accelerators: 2080ti:3"},
		{sbatch("--gres=gpu:2,scratch:9"), "accelerators: 2|--gres=gpu:2,scratch:9"},
		{sbatch("--gpus-per-node=a100:4"), "accelerators: a100:4"},
		{sbatch("--part=gpu --job 'my #1' # -t 5"), "partition: gpu|name: 'my #1'|!time"},
		{sbatch("-p a,b"), "--partition=a,b"},
		{sbatch("-J latest --frob -Z 3 stray"), `"latest" cannot be|--frob: sortie has|-Z (3)|stray: this is not`},
		{sbatch("-a 1-9:4,20%2"), "task: [1, 5, 9, 20]|parallel: 2|TASK_COUNT=4"},
		{sbatch("-a 0-99999"), "at most 10,000|!sweep:"},
		{sbatch("-a 1-2", "echo $1"), "set -- #"},
		{sbatch("--export=ALL,A=b"), "A: b|shell's variables"},
		{sbatch("-c 2", "#SBATCH hetjob", "#SBATCH -c 9"), "cpus: 2|-c 9: only"},
		{sbatch("-c 2", "date", "#SBATCH -c 9"), "cpus: 2|ignores it too"},
		{sbatch("-c 1", "module use /m", "module load a"), "module load a|!modules:"},
		{sbatch("-c 1", "ml a b/1"), "modules: [a, b/1]|run: python a.py"},
		{sbatch("-c 1", "set -eu"), "!set +e"},
		{sbatch("-c 1", "if ("), "kept as it is|if ("},
		{"#SBATCH --wrap='echo hi'", "run: echo hi"},
		{"#!/usr/bin/env python\n#SBATCH -c 1\nprint(1)", "not for bash|!print"},
		{"#SBATCH -N 2 -n 8 -G 4\nsrun -u python a.py", "num_nodes: 2|procs_per_node: 4|accelerators: 2|SLURM_PROCID=$SORTIE_INDEX|\n  python a.py"},
		{"#SBATCH -N 2\nexport MASTER_ADDR=$(hostname)\nsrun a", "--nodes=2|srun a|!num_nodes"},
		{"#SBATCH -n 3\nsrun a >out", "--ntasks=3|srun a >out|!procs_per_node"},
		{"#SBATCH -N 2 -n 3\nsrun a", "--ntasks=3|!num_nodes"},
		{sbatch("--gres=gpu:v100:1,gpu:a100:2"), "accelerators: v100:1|only the first request"},
		{"#!/bin/bash -xe\n" + sbatch("-c 1", "false"), "!set +e"},
		{sbatch("-c 1", "false", "set -e"), "set +e"},
		{"#SBATCH -c 1\nexport SINGULARITY_BIND=$SCRATCH:/data\nsingularity exec /i.sif a", "only known when|!image:"},
		{"#SBATCH -N 2 -n 8\nmpirun ./a", "--nodes=2|--ntasks=8|!num_nodes"},
		{"#SBATCH -n 2\nsrun -n 1 a &\nsrun -n 1 b", "--ntasks=2|srun -n 1 a &"},
		{"#SBATCH -c 1\napptainer exec docker://lab/sim:1 a", "image: docker://lab/sim:1|run: a"},
		{"#SBATCH -c 1\nsingularity exec --overlay o.img /i.sif a", "nothing like --overlay|!image:"},
		{"#SBATCH -c 1\nsingularity exec $SCRATCH/i.sif a", "only known when|!image:"},
		{"#SBATCH -c 1\nrsync a b\nsingularity exec /i.sif a", "`rsync` runs outside|!image:"},

		{"trainingInput: {scaleTier: STANDARD_1}", "num_nodes: 4|ps:|primary: true"},
		{"trainingInput: {scale_tier: basic_gpu}", "accelerators: T4:1|no K80|!roles"},
		{"trainingInput: {scaleTier: BASIC_TPU}", "tpu-v2-8|--kind gce"},
		{"trainingInput: {masterType: big, useChiefInTfConfig: true}", "no such machine|task_type: chief"},
		{`{"trainingInput": {"pythonModule": "a", "args": ["--job-dir=gs://b/c", "-v"]}}`, `run: python3 -m a --job-dir "$SORTIE_OUTPUT" -v`},
		{"trainingInput: {args: [--n, 1]}", "the arguments --n 1"},
		{"customCommands: [[pip, install, a b]]", "- pip install 'a b'"},
		{tuned("type: INTEGER, minValue: 8.0, maxValue: 8"), "x: 8\n"},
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
		{"run: a\nrun: b\nworkdir: nowhere", "already on line 1|no such folder"},
	} {
		r := mustImport(t, c[0])
		load(t, r, "true")
		for piece := range strings.SplitSeq(c[1], "|") {
			piece, unwanted := strings.CutPrefix(piece, "!")
			if strings.Contains(r.Job, piece) == unwanted {
				t.Errorf("%q: wrong about %q:\n%s", c[0], piece, r.Job)
			}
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
		_, err := Import("in", []byte(c.source), nil)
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
		if r, err := Import("in", []byte(source), nil); err == nil && !strings.Contains(r.Job, "\nworkdir:") {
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
