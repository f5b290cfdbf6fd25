//go:build e2e && linux

package e2e

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// These scripts are written for a filesystem that all ranks share, and know nothing of sortie.

const trainerScript = `"""HF Trainer with load_best_model_at_end. The validation set goes the other way, so the best checkpoint is the first."""
import sys, torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments, set_seed
set_seed(0)
class D(torch.utils.data.Dataset):
    def __init__(s, d): s.d = d
    def __len__(s): return 64
    def __getitem__(s, i): x = (s.d * torch.arange(16) + i) % 50; return dict(input_ids=x, labels=x)
m = GPT2LMHeadModel(GPT2Config(vocab_size=50, n_positions=16, n_embd=16, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0))
a = TrainingArguments(sys.argv[1], max_steps=30, eval_strategy="steps", eval_steps=10, save_steps=10, learning_rate=3e-2, use_cpu=True,
                      load_best_model_at_end=True, report_to="none", ddp_backend="gloo", disable_tqdm=True)
t = Trainer(m, a, train_dataset=D(1), eval_dataset=D(-7))
t.train()
print(f"RESULT rank {a.process_index}: best {t.state.best_metric:.4f}, final evaluate() {t.evaluate()['eval_loss']:.4f}, "
      f"weights {sum(p.sum().item() for p in m.parameters()):.4f}")
`

const shardedScript = `import os, torch, torch.distributed as dist, torch.distributed.checkpoint as dcp
dist.init_process_group("gloo")
state = {f"w{i}": torch.full((64,), float(i)) for i in range(4)}
if not os.path.exists("ckpt"):
    dcp.save(state, checkpoint_id="ckpt")
    dist.barrier()
    print("saved; this node sees", sorted(os.listdir("ckpt")))
else:
    print("resuming; this node sees", sorted(os.listdir("ckpt")))
    dcp.load(state, checkpoint_id="ckpt")
    print("loaded")
`

// quickExit runs a script as it is. On a busy machine, gloo's threads sometimes abort an interpreter that is shutting down.
const quickExit = `import os, runpy
runpy.run_path("train.py", run_name="__main__")
os._exit(0)
`

func TestTrainerLoadsTheBestModelOnEveryNode(t *testing.T) {
	t.Parallel()
	u := withExample(t, "slurm", "hello", "torch")
	u.write(map[string]string{"train.py": trainerScript, "main.py": quickExit})
	u.job("{num_nodes: 2, framework: torch, envs: {HF_HUB_OFFLINE: 1, HF_HUB_DISABLE_TELEMETRY: 1}, resources: {memory: 3GB}, run: python main.py out}")
	s := u.ok("run")
	results := regexp.MustCompile(`RESULT rank \d: best (\S+), final evaluate\(\) (\S+), weights (\S+)`).FindAllStringSubmatch(s.out(), -1)
	if len(results) != 2 {
		t.Fatal(s)
	}
	for _, result := range results {
		t.Log(result[0])
		equal(t, "the final loss", result[2], result[1])
		equal(t, "the weights", result[3], results[0][3])
	}
}

func TestShardedCheckpointResumesAcrossATimeLimit(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"slurm", "vertex"} {
		// A parallel subtest starts after all other tests have, and these would then sleep alone at the end.
		t.Run(kind, func(t *testing.T) {
			u := withExample(t, kind, "hello", "torch")
			u.write(map[string]string{"train.py": shardedScript, "main.py": quickExit})
			// An attempt that has only saved waits for its time limit.
			u.job(`{num_nodes: 2, framework: torch, resume: true, resources: {memory: 2GB, time: 45s}, run: 'python main.py | tee $SORTIE_SCRATCH/log; grep -q loaded $SORTIE_SCRATCH/log || sleep 600'}`)
			s := u.ok("run")
			s.says("ended: reached its time limit")
			equal(t, "the ranks that loaded it", strings.Count(s.out(), "loaded"), 2)
			home := filepath.Join(u.dir, "sortie-runs", u.status().ID)
			equal(t, "what is at home", fmt.Sprint(files(t, home+"/work")), "[ckpt/.metadata ckpt/__0_0.distcp ckpt/__1_0.distcp]")
		})
	}
}
