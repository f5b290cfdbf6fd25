//go:build e2e && prerelease && linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/sortie/sortie/test/testenv"
)

// These run one at a time, since each takes all the CPU that there is.
func TestDistributedRecipes(t *testing.T) {
	t.Parallel()
	for _, recipe := range []struct{ heading, result string }{
		{"Lightning", "ended at step 100"},
		{"Hugging Face's Trainer", "ended at step 20"},
		{"Accelerate", "has saved"},
	} {
		t.Run(recipe.heading, func(t *testing.T) {
			u := withFramework(t, "slurm", "torch")
			u.writeRecipe(recipe.heading)
			u.ok("run").says("rank 0 of 2 "+recipe.result, "rank 1 of 2 "+recipe.result)
			equal(t, "hosts", len(hostsOf(u.status())), 2)
		})
	}
}

func TestWandBRecipe(t *testing.T) {
	t.Parallel()
	u := withFramework(t, "slurm", "wandb")
	u.writeRecipe("W&B offline")
	commit := u.commitProject()
	u.ok("run")

	records, err := filepath.Glob(filepath.Join(u.dir, "sortie-runs/*/work/wandb/offline-run-*/*.wandb"))
	testenv.Must(t, err)
	equal(t, "records", len(records), 1)
	record, err := os.ReadFile(records[0])
	testenv.Must(t, err)
	for _, want := range []string{commit, "https://example.com/lab/project.git", u.status().ID, "loss"} {
		if !strings.Contains(string(record), want) {
			t.Errorf("W&B has not recorded %s", want)
		}
	}
}

const gitPythonScript = `import git
repo = git.Repo(".")
print(repo.head.commit.hexsha, repo.head.commit.summary, repo.active_branch, repo.is_dirty(), repo.untracked_files)
print(repo.git.describe("--abbrev=0"), *repo.tags, repo.remotes.origin.url, len(repo.index.entries))
`

func TestGitPythonWorksInAJob(t *testing.T) {
	t.Parallel()
	u := withFramework(t, "ssh", "torch")
	u.write(map[string]string{"train.py": gitPythonScript})
	commit := u.commitProject()
	const rest = "\nv1.0 v1.0 https://example.com/lab/project.git 1\n"
	u.ok("run", "--", "python", "train.py").prints(commit + " second trunk False []" + rest)

	u.write(map[string]string{"train.py": gitPythonScript + "# edited\n", "new.py": ""})
	u.ok("run", "--", "python", "train.py").prints(commit + " second trunk True ['new.py']" + rest)
}

// lightningScript is given its number of devices only when it runs. With PAUSE, its first attempt cannot finish.
const lightningScript = `import os, sys, time, torch, pytorch_lightning as pl
is_slow = "PAUSE" in os.environ and os.environ["SORTIE_ATTEMPT"] == "1"
class Model(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(2, 1)
    def training_step(self, x):
        time.sleep(2 if is_slow else 0)
        return self.layer(x).pow(2).mean()
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)
    def on_train_start(self):
        print(f"rank {self.global_rank} of {self.trainer.world_size} starts at step {self.global_step}.\n", end="")
trainer = pl.Trainer(devices=int(sys.argv[1]), num_nodes=int(os.environ["SORTIE_NUM_NODES"]), max_steps=200,
                     enable_progress_bar=False, enable_model_summary=False, logger=False)
trainer.fit(Model(), torch.utils.data.DataLoader(torch.ones(4000, 2), batch_size=2))
`

func TestLightningStartsItsOwnProcessesOnTwoNodes(t *testing.T) {
	t.Parallel()
	u := withFramework(t, "slurm", "torch")
	u.write(map[string]string{"train.py": lightningScript})
	s := u.ok("run", "--num-nodes", "2", "--mem", "4GB", "--", "python", "train.py", "2")
	for rank := range 4 {
		s.says(fmt.Sprintf("rank %d of 4 starts at step 0.", rank))
	}
}

const environmentScript = `import lightning as L
trainer = L.Trainer(accelerator="cpu", devices=1, strategy="ddp", logger=False)
print(type(trainer.strategy.cluster_environment).__name__)
`

func TestLightningKnowsThatItIsUnderSlurm(t *testing.T) {
	t.Parallel()
	u := withFramework(t, "slurm", "torch")
	u.write(map[string]string{"train.py": environmentScript})
	u.ok("run", "--mem", "2GB", "--", "python", "train.py").says("SLURMEnvironment\n")
}

func TestLightningGoesOnFromItsStepAfterATimeLimit(t *testing.T) {
	t.Parallel()
	for kind, nodes := range map[string]int{"slurm": 2, "ssh": 1} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			u := withFramework(t, kind, "torch")
			u.patience = 10 * time.Minute
			u.write(map[string]string{"train.py": lightningScript})
			const job = "{run: python train.py 1, num_nodes: %d, resume: true, envs: {PAUSE: 1}, resources: {memory: 3GB, time: 3m}}"
			u.job(fmt.Sprintf(job, nodes))
			s := u.ok("run")
			s.says("attempt 1 ended: reached its time limit of 3m")

			starts := regexp.MustCompile(`starts at step ([1-9]\d*)\.`).FindAllStringSubmatch(s.out(), -1)
			if len(starts) != nodes || starts[0][1] != starts[nodes-1][1] {
				t.Fatal(s)
			}
			equal(t, "attempts", u.status().Attempt, 2)
		})
	}
}

// forgetfulScript saves a checkpoint, and never loads it.
const forgetfulScript = `import json, os, time
with open(os.environ["SORTIE_METRICS"], "a") as metrics:
    for step in range(20):
        print(json.dumps({"step": step, "loss": 1 / (step + 1)}), file=metrics)
open("last.ckpt", "w").write("20")
time.sleep(600)
`

func TestScriptThatStartsOverIsNamedAndStopped(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "python3")
	u := newUser(t, "local")
	u.write(map[string]string{"train.py": forgetfulScript})
	u.job("{run: python3 train.py, resources: {time: 10s}, resume: true}")
	u.try("run").exits(124).says("attempt 2 started again at step 0; the script does not load its checkpoint",
		"so the run ends here", "have it load its newest checkpoint")
	equal(t, "attempts", u.ended("failed time-limit").Attempt, 3)
}

func TestGitWorksInAContainer(t *testing.T) {
	inEachEngine(t, func(t *testing.T, u *user) {
		// The image is too small to have git, so it borrows the host's.
		u.saveImage("image.tar", busybox(t, "one", runtime.GOARCH))
		u.job(`
image: docker-archive:image.tar
mounts: {/host: "/usr/bin:ro", /lib: "/usr/lib:ro", /lib64: "/usr/lib64:ro"}
run: /host/git describe --dirty
`)
		commit := u.commitProject()
		u.ok("run").prints("v1.0-1-g" + commit[:7] + "\n")
	})
}
