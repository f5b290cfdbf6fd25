//go:build e2e && prerelease && linux

package e2e

import (
	"os"
	"path/filepath"
	"runtime"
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
