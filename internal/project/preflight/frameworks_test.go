//go:build unix

package preflight

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/project/files"
	"github.com/sortie/sortie/internal/project/jobfile"
	"github.com/sortie/sortie/test/testenv"
)

// projectOf makes a project with these files the current folder.
func projectOf(t *testing.T, content map[string]string) *files.Tree {
	dir := testenv.Dir(t, content)
	t.Chdir(dir)
	return files.Scan(t.Context(), files.Options{Dir: dir, MaxBytes: 1 << 20, MaxFiles: 100})
}

// inferred returns the plan of a job file, with what the project's code shows.
func inferred(t *testing.T, tree *files.Tree, yaml string) *plan.Plan {
	t.Helper()
	testenv.Write(t, tree.Dir, map[string]string{"sortie.yaml": yaml})
	job, problems := jobfile.Load("", jobfile.Flags{})
	testenv.Must(t, problems.Err())
	InferFrameworks(job.Plan, tree)
	return job.Plan
}

// launchOf gives the first role's framework, its processes and who chose them, any signal, and whether a check warns.
func launchOf(p *plan.Plan, tree *files.Tree) string {
	r := parseRole(&p.Roles[0])
	said := fmt.Sprint(r.Framework, " ", r.ProcsPerNode, " ", r.Launch)
	if p.Resume != nil {
		said += " " + p.Resume.Signal
	}
	if r.reviewRanks(p, tree) != nil {
		said += " warns"
	}
	return strings.Join(strings.Fields(said), " ")
}

var trainers = map[string]string{
	"any.py":     "import os, pytorch_lightning as pl\npl.Trainer(devices=n, num_nodes=m).fit(model)\n",
	"one.py":     "import lightning as L\nL.Trainer(callbacks=[f(')')], devices=1).fit(model)\n",
	"two.py":     "from lightning import Trainer\nTrainer(\n  devices=2,\n).fit(model)\n",
	"mixed.py":   "import lightning as L\nL.Trainer(**settings).fit(model)\nL.Trainer(devices=1).test(model)\n",
	"last.py":    "import lightning as L\nL.Trainer().fit(model, ckpt_path='last')\n",
	"tests.py":   "import any\ntrainer.test(model)\n",
	"fabric.py":  "from lightning.fabric import Fabric\nFabric(devices=n).launch()\n",
	"seeds.py":   "from lightning import seed_everything\n# Trainer\n",
	"ddp.py":     "import torch.distributed as dist\ndist.init_process_group()\n",
	"spawns.py":  "import ddp\nmp.spawn(main)\n",
	"single.py":  "import torch\n",
	"prepare.py": "",
	"launch.sh":  "torchrun --node-rank $SLURM_PROCID ddp.py\n",
	"train.sh":   "cd src\npython -m lab\n",

	"src/lab/__main__.py": "from . import loop\n",
	"src/lab/loop.py":     "from lightning.pytorch.cli import LightningCLI\n",
}

func TestWhoStartsARolesProcesses(t *testing.T) {
	tree := projectOf(t, trainers)
	const gpus = "resources: {accelerators: 4}, "
	for yaml, want := range map[string]string{
		"run: python any.py":                                                 "lightning 1 own",
		"run: python one.py":                                                 "lightning 1 given",
		"run: python two.py":                                                 "lightning 1 own",
		"run: python mixed.py":                                               "lightning 1 own",
		"run: bash train.sh":                                                 "lightning 1 own",
		"run: python any.py, procs_per_node: 2":                              "lightning 2 given",
		"run: python any.py, num_nodes: 2":                                   "lightning 1 own",
		"run: python two.py, num_nodes: 2":                                   "lightning 1 own warns",
		"run: python any.py, resume: true":                                   "lightning 1 per-gpu USR1",
		"run: python any.py, resume: {signal: HUP}":                          "lightning 1 per-gpu HUP",
		"run: python two.py | tee log, resume: true":                         "lightning 2 given USR1",
		"run: python -m lab --trainer.devices 3, resume: true":               "lightning 3 given USR1",
		"run: python prepare.py && python any.py, resume: true":              "lightning 1 given USR1",
		"run: python any.py, framework: torch, resume: true":                 "lightning 1 per-gpu USR1",
		"run: nemo-train, framework: lightning, resume: true":                "lightning 1 per-gpu USR1",
		gpus + "run: python any.py, resume: true":                            "lightning 4 per-gpu USR1",
		gpus + "run: python one.py, resume: true":                            "lightning 1 given USR1",
		gpus + "run: python fabric.py, resume: true":                         "lightning 1 own",
		gpus + "run: python prepare.py && python any.py, resume: true":       "lightning 1 own warns",
		"run: python last.py, resume: true":                                  "lightning 1 own",
		"run: python tests.py, resume: true":                                 "lightning 1 per-gpu USR1 warns",
		"run: python seeds.py":                                               "1",
		"run: cat any.py":                                                    "1",
		"run: srun python any.py":                                            "1",
		"run: python any.py, framework: none, resume: true":                  "none 1",
		"run: torchrun any.py":                                               "torch 1 own",
		"run: torchrun --standalone ddp.py":                                  "1 own",
		"run: bash launch.sh":                                                "torch 1",
		gpus + "run: python ddp.py":                                          "1",
		gpus + "run: python ddp.py, framework: torch":                        "torch 4 per-gpu",
		gpus + "run: python ddp.py, framework: torch, procs_per_node: 1":     "torch 1 given",
		gpus + "run: python spawns.py, framework: torch":                     "torch 1",
		gpus + "run: python single.py, framework: torch":                     "torch 1 warns",
		gpus + "run: python prepare.py && python ddp.py, framework: torch":   "torch 1 warns",
		"roles: {a: {primary: true, run: python one.py}, b: {run: 'sleep'}}": "lightning 1 given",
	} {
		testenv.Equal(t, yaml, launchOf(inferred(t, tree, "{"+yaml+"}"), tree), want)
	}
}

func TestARerunKeepsAProcessForEachGPU(t *testing.T) {
	tree := projectOf(t, trainers)
	earlier := inferred(t, tree, "{run: python any.py, resume: true, resources: {accelerators: 4}}")
	for want, flags := range map[string]jobfile.Flags{
		"lightning 2 per-gpu USR1": {GPUs: "2"},
		"lightning 3 given USR1":   {ProcsPerNode: "3"},
		"torch 1 own USR1":         {Command: []string{"torchrun", "any.py"}},
	} {
		rerun, problems := jobfile.Revise(earlier, flags)
		testenv.Must(t, problems.Err())
		InferFrameworks(rerun, nil)
		testenv.Equal(t, fmt.Sprintf("%+v", flags), launchOf(rerun, nil), want)
	}
}

const argparseScript = `import argparse, helpers
p = argparse.ArgumentParser()
p.add_argument("-a", "--augment", action="store_true", help="flip (and crop)")
p.add_argument('--use-amp',
               action='store_true')
p.add_argument("--no-shuffle", dest="shuffle", action="store_false")
p.add_argument("--compile", action=argparse.BooleanOptionalAction)
p.add_argument("--bias", type=bool)
p.add_argument("--batch-size", type=int)
# p.add_argument("--ema", action="store_true")
p.add_argument("--ema", type=str2bool)
p.parse_args()
`

func TestTrialsGetTheirValuesAsTheScriptTakesThem(t *testing.T) {
	tree := projectOf(t, map[string]string{
		"flags.py":   argparseScript,
		"helpers.py": "import hydra\np.add_argument('--ema', action='store_true')\n@hydra.main()\ndef demo(): pass\n",
		"hydra.py":   "from app import main\nmain()\n",
		"app.py":     "@hydra.main(config_path='.')\ndef main(cfg): pass\n",
		"click.py":   "@click.option('--amp/--no-amp')\n@click.option('--fast', is_flag=True)\n@click.option('--x', type=bool)\n",
		"train.R":    `make_option(c("-v", "--verbose"), action = "store_true")`,
	})
	for _, c := range []struct{ run, sweep, want string }{
		{"python flags.py", "params: {augment: true, use_amp: true}", "python flags.py --augment --use-amp"},
		{"python flags.py", "params: {augment: false, shuffle: true}", "python flags.py"},
		{"python flags.py", "params: {shuffle: false, compile: false}", "python flags.py --no-shuffle --no-compile"},
		{"python flags.py", "params: {bias: false, ema: false}", "python flags.py --bias= --ema=false"},
		{"python flags.py", "params: {batch_size: 1, other: true}", "python flags.py --batch-size=1 --other=true"},
		{"python click.py", "params: {amp: no, fast: yes, x: false}", "python click.py --no-amp --fast --x=false"},
		{"Rscript train.R", "params: {verbose: true}", "Rscript train.R --verbose"},
		{"python hydra.py", "params: {lr: 0.01, model.depth: 4}", "python hydra.py lr=0.01 model.depth=4"},
		{"torchrun hydra.py", "params: {lr: 0.01}", "torchrun hydra.py lr=0.01"},
		{"python hydra.py", "args: flags, params: {lr: 0.01}", "python hydra.py --lr=0.01"},
		{"python hydra.py", "args: none, params: {lr: 0.01}", "python hydra.py"},
		{"train", "args: hydra, params: {lr: 0.01}", "train lr=0.01"},
		{"train", "params: {+seed: 1, model/encoder: vit}", "train +seed=1 model/encoder=vit"},
	} {
		p := inferred(t, tree, fmt.Sprintf("{run: %s, sweep: {%s}}", c.run, c.sweep))
		var values []string
		for _, param := range p.Sweep.Params {
			values = append(values, param.Values[0])
		}
		command := p.Trial(1, values).Roles[0].Command.String()
		testenv.Equal(t, c.sweep, strings.ReplaceAll(command, "'", ""), c.want)
	}
}

func TestOverridesMustStandTogether(t *testing.T) {
	tree := projectOf(t, map[string]string{"app.py": "@hydra.main()\ndef main(cfg): pass\n"})
	for run, warnings := range map[string]int{
		"python app.py +seed=1 --config-name big":      1,
		"python app.py --config-name big +seed=1":      0,
		`python app.py seed=1 "$@" --config-name big`:  0,
		"torchrun --rdzv-conf a=b --nnodes 1 app.py":   0,
		"python app.py --config-path=conf -cn big a=1": 0,
	} {
		p := inferred(t, tree, fmt.Sprintf("{run: '%s', sweep: {params: {lr: 1}}}", run))
		testenv.Equal(t, run, len(parseRole(&p.Roles[0]).reviewOverrides(p, tree)), warnings)
	}
}
