package leader

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/env/gpu"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/snapshot"
	"github.com/sortie/sortie/internal/store/workspace"
	"github.com/sortie/sortie/test/testenv"
)

// newRunInPlace returns a run whose store is a folder, and the job's working folder. Its code is one file, train.py.
func newRunInPlace(t *testing.T) (*testRun, string) {
	shared := dir.Store(testenv.Dir(t, nil))
	project := testenv.Dir(t, map[string]string{"train.py": "pass"})
	info, err := os.Stat(filepath.Join(project, "train.py"))
	testenv.Must(t, err)
	upload := snapshot.Upload{
		Dir:      project,
		Store:    shared,
		CacheDir: t.TempDir(),
		Files:    []snapshot.File{{Path: "train.py", Kind: snapshot.Regular, Stamp: snapshot.StampOf(info)}},
	}
	uploaded, err := upload.Run(t.Context())
	testenv.Must(t, err)

	r := newRunIn(t, shared, host)
	r.plan.Snapshot = uploaded.Snapshot
	r.plan.Workspace = plan.Shared
	r.plan.Limits.Silence = time.Hour // These tests run in real time.
	return r, filepath.Join(shared.Path(r.folder.Root()), workspace.WorkingFolder(r.plan, 0))
}

func TestTheCodeIsUnpackedForTheNodesAndRemovedAtTheEnd(t *testing.T) {
	r, work := newRunInPlace(t)
	r.plan.Resume = &plan.Resume{MaxAttempts: 2}
	r.lead(func(n *fakeNode) {
		n.start()
		code, _ := os.ReadFile(filepath.Join(work, "train.py"))
		testenv.Equal(t, "the code", string(code), "pass")
		if n.attempt == 1 {
			n.die()
			return
		}
		testenv.Equal(t, "the error of a write", os.WriteFile(filepath.Join(work, "model"), nil, 0o600), nil)
		n.exit(0, 0)
	})

	r.wantResult(run.ReasonExited, 0, "")
	testenv.Equal(t, "starts", r.count(run.Started), 2)
	left, err := filepath.Glob(filepath.Join(work, "*"))
	testenv.Must(t, err)
	testenv.Equal(t, "what is left", strings.Join(left, " "), filepath.Join(work, "model"))
}

func TestCodeThatHasBeenPurgedFailsTheSetup(t *testing.T) {
	r, _ := newRunInPlace(t)
	testenv.Must(t, r.store.Delete(t.Context(), "packs"))
	r.lead(neverRuns)

	result := r.record().Result
	if result.Reason != run.ReasonSetupFailed || !strings.HasPrefix(result.Message, "unpacking: ") {
		t.Errorf("the result is %+v", result.Outcome)
	}
}

func TestNodesSeeOnlyTheLeasedGPUs(t *testing.T) {
	held := resources{lease: &gpu.Lease{GPUs: []gpu.GPU{{Index: "1"}, {Index: "3"}}}}
	env := held.limit(shell.Environ{gpu.Visible: "0,1,2,3"})
	testenv.Equal(t, "the GPUs", env[gpu.Visible], "1,3")
	testenv.Equal(t, "their order", env["CUDA_DEVICE_ORDER"], "PCI_BUS_ID")
}
