//go:build unix

package preflight

import (
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/project/files"
	"github.com/sortie/sortie/internal/project/jobfile"
	"github.com/sortie/sortie/internal/target"
	"github.com/sortie/sortie/test/testenv"
)

func TestReview(t *testing.T) {
	dir := testenv.Dir(t, map[string]string{
		"train.py": "#!/usr/bin/env python\r\n", "plain.sh": "true\n", "dos.sh": "true\r\n", "ignored.py": "", "local.yaml": "", ".gitignore": "ignored.py\nlocal.yaml\n",
		".venv/pyvenv.cfg": "", ".venv/bin/activate": "",
	})
	t.Chdir(dir)
	tree := files.Scan(t.Context(), files.Options{Dir: dir, MaxBytes: 1 << 20, MaxFiles: 100})
	for yaml, want := range map[string]string{
		"run: python train.py":                                                    "", // Python does not mind CRLF
		"run: ./train.py":                                                         "error crlf-script",
		"run: bash -e dos.sh":                                                     "error crlf-script",
		"run: ./plain.sh":                                                         "error permission-denied",
		"run: [python, -u, missing.py]":                                           "error file-not-found",
		"run: echo hi && A=1 exec python missing.py | tee x":                      "error file-not-found",
		"run: python ignored.py":                                                  "error file-not-found",
		"run: python ../outside.py":                                               "error file-not-found",
		"run: python " + dir + "/train.py":                                        "warning absolute-path",
		"{setup: source .venv/bin/activate, run: 'true'}":                         "error file-not-found",
		"run: nope --x":                                                           "error command-not-found",
		"run: python train.py --a=$A --b=":                                        "warning undefined-variable, warning empty-flag, warning empty-flag",
		"{envs: {A: ''}, run: 'python train.py \"--a=$A\"'}":                      "warning empty-flag",
		"{envs: {A: '${TYPO}/x'}, run: 'true'}":                                   "warning undefined-variable",
		"run: [python, train.py, --lr, $LR]":                                      "warning undefined-variable",
		"run: [LR=1, python, train.py]":                                           "error command-not-found",
		"{setup: make, run: python trian.py}":                                     "warning file-not-found",
		"{envs: {A: $HOME/x, B: '${C}', C: $$D}, run: 'true'}":                    "warning undefined-variable, warning undefined-variable",
		"run: if true; then":                                                      "warning shell-syntax",
		"{framework: torch, procs_per_node: 2, run: torchrun train.py}":           "error bad-roles",
		"{num_nodes: 2, run: torchrun --standalone train.py}":                     "error bad-roles",
		"{num_nodes: 2, framework: torch, run: deepspeed train.py}":               "error bad-roles",
		"{num_nodes: 2, run: accelerate launch train.py}":                         "error bad-roles",
		"{num_nodes: 2, run: 'if true; then torchrun --standalone train.py; fi'}": "warning bad-roles",
		"run: python train.py --config=local.yaml":                                "warning file-not-found",
		"run: python train.py --api-key=abc123":                                   "warning credential-in-command",
		"{image: x, mounts: {/a: missing}, run: 'true'}":                          "error file-not-found",
		"{image: x, mounts: {/a: local.yaml}, run: 'true'}":                       "error file-not-found",

		// What could be right is never refused.
		"run: python -m pkg missing.py":                            "",
		"run: python -c 'print(1)' missing.py":                     "",
		"run: cd sub; python missing.py":                           "",
		"run: echo x > made.py; python made.py":                    "",
		"run: '[ -f missing.py ] && python missing.py'":            "",
		"{setup: make, run: ./built && nope}":                      "",
		"run: '{ true; } > x; $SHELL missing.py'":                  "",
		"run: f() { true; }; f":                                    "",
		"{setup: 'f() { true; }; export -f f', run: f}":            "",
		"{setup: source plain.sh, run: echo --a=$FOO}":             "",
		"{num_nodes: 2, framework: none, run: deepspeed train.py}": "",
		"{image: x, mounts: {/a: ., /b: ~/b, /c: 'target:c'}, run: 'touch $SORTIE_FINISHED $SORTIE_SCRATCH/x'}": "",
		"{num_nodes: 2, run: accelerate launch --cpu train.py}":                                                 "",
		"run: PATH=/x nope": "",
		"run: echo -d= -F=": "",
		"run: for i in 1; do echo $i ${B:-1} $1 $LOGIN --n=$RANDOM; done":                                 "",
		"{setup: export A=1, framework: torch, run: 'echo --a=$A $RANK $SORTIE_MAIN_ADDR $SLURM_JOB_ID'}": "",
	} {
		testenv.Write(t, dir, map[string]string{"sortie.yaml": yaml})
		job, problems := jobfile.Load("", jobfile.Flags{})
		testenv.Must(t, problems.Err())
		job.Plan.Target.Traits.LoginShell = true
		probed := target.Probed{Paths: map[string]string{}, Variables: map[string]bool{"LOGIN": true}}
		for _, name := range Probes(job.Plan)[0].Programs {
			if probed.Paths[name] = "/bin/" + name; name == "nope" || name == "f" {
				probed.Paths[name] = ""
			}
		}
		problems, _ = Review(job.Plan, tree, []target.Probed{probed})
		var got []string
		for _, p := range problems {
			got = append(got, string(p.Severity)+" "+p.ID)
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("%s gives %q, want %q: %v", yaml, got, want, problems)
		}
	}
}

func FuzzReviewTakesAnyScript(f *testing.F) {
	for _, seed := range []string{"> x", "env A=1", "python -", "python ''", "a=(1); echo ${a[@]} ${#a} ${!a} $((i++))", "for ((;;)); do :; done", "'' --x=$"} {
		f.Add(seed)
	}
	tree := &files.Tree{Dir: f.TempDir()}
	f.Fuzz(func(t *testing.T, source string) {
		r := plan.Role{Nodes: 1, ProcsPerNode: 1, Command: plan.Command{Script: text.Raw(source)}, Setup: plan.Setup{Steps: []text.Raw{"", text.Raw(source)}}}
		problems, _ := Review(&plan.Plan{Roles: []plan.Role{r}}, tree, nil)
		for _, p := range problems {
			if p.Fix == "" {
				t.Errorf("%+v has no fix", p)
			}
		}
	})
}

func TestOnlyActivationsAreTriedEarly(t *testing.T) {
	for source, want := range map[text.Raw]bool{
		"source ~/venv/bin/activate": true, "module load a\nconda activate b\nexport A=$B": true, "source $HOME/v/bin/activate": true,
		"source .venv/bin/activate": false, "source ~/anything.sh": false, "export A=$(rm x)": false, "module list > x": false, "pip install x": false,
	} {
		if s, err := parseScript(source); err != nil || s.onlyActivates() != want {
			t.Errorf("%q: want %v (%v)", source, want, err)
		}
	}
}

func TestLaunchersImplyTorch(t *testing.T) {
	dir := testenv.Dir(t, map[string]string{"outer.sh": "bash inner.sh\n", "inner.sh": "OMP_NUM_THREADS=1 torchrun t.py\n", "loop.sh": "sh loop.sh\n"})
	t.Chdir(dir)
	tree := files.Scan(t.Context(), files.Options{Dir: dir, MaxBytes: 1 << 20, MaxFiles: 100})
	for yaml, want := range map[string]string{
		"run: [torchrun, t.py]":                         plan.Torch,
		"run: cd a && /opt/v/bin/torchrun t.py | tee l": plan.Torch,
		"run: accelerate launch t.py":                   plan.Torch,
		"run: deepspeed t.py":                           plan.Torch,
		"run: python -m torch.distributed.run t.py":     plan.Torch,
		"run: uv run --frozen torchrun t.py":            plan.Torch,
		"run: [bash, -lc, 'torchrun t.py']":             plan.Torch,
		"run: bash outer.sh":                            plan.Torch,
		"run: sh loop.sh":                               "",
		"run: torchrun --standalone t.py":               "",
		"run: uv pip install deepspeed; which torchrun": "",
		"run: uv run t.py --strategy deepspeed":         "",
		"{framework: none, run: torchrun t.py}":         plan.NoFramework,
		"{framework: jax, run: torchrun t.py}":          plan.JAX,
	} {
		testenv.Write(t, dir, map[string]string{"sortie.yaml": yaml})
		job, problems := jobfile.Load("", jobfile.Flags{})
		testenv.Must(t, problems.Err())
		notes := InferFrameworks(job.Plan, tree)
		if got := job.Plan.Roles[0].Framework; got != want || (notes != nil) != (want == plan.Torch) {
			t.Errorf("%s gives %q and %q", yaml, got, notes)
		}
	}
}
