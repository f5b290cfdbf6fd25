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

func TestImportedTorchrunHasTheSameRanks(t *testing.T) {
	t.Parallel()
	u := newUser(t, "slurm")
	u.copyBatchScripts()
	u.write(map[string]string{"activate": "export PATH=" + testenv.Tools(t, "torch") + ":$PATH\n"})
	u.doesAsUnderSbatch("torchrun.sh", "rank 0 of 2, locally 0: the sum is 1\n", "rank 1 of 2, locally 0: the sum is 1\n")
}

func TestImportedContainerSeesWhatItSaw(t *testing.T) {
	t.Parallel()
	testenv.Tools(t, "apptainer")
	u := newUser(t, "slurm")
	u.copyBatchScripts()
	u.saveImage("image.tar", busybox(t, "one", runtime.GOARCH))
	testenv.Must(t, os.CopyFS(u.hostPath(u.there+"/build"), os.DirFS(u.dir)))
	u.admin("login", "cd "+u.there+"/build; PATH=/opt/apptainer/bin:$PATH apptainer -s build image.sif docker-archive:image.tar")
	image, err := os.ReadFile(u.hostPath(u.there + "/build/image.sif"))
	testenv.Must(t, err)
	testenv.Must(t, os.WriteFile(filepath.Join(u.dir, "image.sif"), image, 0o644))

	testenv.Write(t, u.hostPath(u.there), map[string]string{"in-home": "home\n", "maps/town": "bound\n"})
	u.write(map[string]string{
		".gitignore": "*.sif\n*.tar\n",
		".env":       "FROM_FILE=file\n",
		"activate":   "export MINE=" + filepath.Base(u.there) + "\n",
	})

	imported := u.ok("import", "container.sh")
	imported.says(".env: a file of credentials is not sent")
	u.job(imported.out())
	u.try("run").exits(125).says("apptainer needs .env, which is not sent", "`!.env`")
	equal(t, "the number of runs", len(u.list()), 0)

	u.write(map[string]string{".sortieignore": "!.env\n"})
	u.doesAsUnderSbatch("container.sh", "rank 1 has home bound tmp project file prefixed exported\n", "rank1.result: made\n")
}

// requeueScript does on the resume signal what Lightning does under srun.
const requeueScript = `import os, signal, subprocess, time
rank = os.environ["SLURM_PROCID"]
def save(*_):
    open("saved" + rank, "w").close()
    while rank == "0" and not os.path.exists("saved1"):
        time.sleep(0.1)
    if rank == "0":
        subprocess.run(["scontrol", "requeue", os.environ["SLURM_JOB_ID"]])
signal.signal(signal.SIGUSR1, save)
if os.path.exists("saved" + rank):
    print("rank " + rank + " goes on\n", end="")
else:
    time.sleep(600)
`

func TestImportedTasksGetTheResumeSignal(t *testing.T) {
	t.Parallel()
	u := newUser(t, "slurm")
	u.write(map[string]string{"train.py": requeueScript})
	const resume = "resume: {signal: USR1, grace: 20s}"
	imported := u.imports("#SBATCH -N 2 --mem=500 -t 0:40 --signal=SIGUSR1@20\nsrun python3 train.py\necho the next line\n")
	imported.says(resume)

	u.job(imported.out() + resume)
	s := u.ok("run")
	s.says("attempt 1 ended: reached its time limit", "rank 0 goes on", "rank 1 goes on")
	equal(t, "how often the next line ran", strings.Count(s.out(), "the next line"), 1)
	equal(t, "attempts", u.status().Attempt, 2)
}
