package node

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/workspace"
)

// folders says where a node's job works.
type folders struct {
	// private is on the node's own disk, and lasts for one attempt. Only the run's user can enter it.
	private string
	// top holds the job's folders. It is the run's own folder, or else lies in private.
	top, work string
	// metrics is the file that $SORTIE_METRICS names.
	metrics string
}

func (f *folders) outputs() string { return filepath.Join(f.top, workspace.Outputs) }
func (f *folders) scratch() string { return filepath.Join(f.private, "scratch") }

// finished is the file with which a job says that its work is done, although the resume signal has come.
func (f *folders) finished() string { return filepath.Join(f.private, "finished") }

func (f *folders) removePrivate() {
	if f.private != "" {
		_ = dir.RemoveAll(f.private) // What stays only takes space.
	}
}

// openFolders finds the folders that the leader has filled or, on a machine of its own, fills them from a save.
func (n *node) openFolders(ctx context.Context, base string) (err error) {
	f := &n.folders
	f.private, err = n.makePrivateDir()
	if err != nil {
		return err
	}
	if err := os.Mkdir(f.scratch(), 0o777); err != nil {
		return err
	}
	n.noteIfInMemory()
	working := workspace.WorkingFolder(n.Plan, n.Number)

	if shared, inPlace := n.Store.(dir.Store); inPlace {
		f.top = shared.Path(n.folder.Root())
		f.work = filepath.Join(f.top, working)
		// The metrics are there too, for the sake of processes that the job's own srun starts on other machines.
		f.metrics = shared.Path(n.folder.MetricsFile(n.Attempt, n.Number))
		return nil
	}

	f.top = filepath.Join(f.private, "run")
	f.work = filepath.Join(f.top, working)
	f.metrics = filepath.Join(f.private, "metrics.jsonl")
	n.step(run.StepUnpack)
	if err := n.restore(ctx, base); err != nil {
		return fmt.Errorf("unpacking: %w", err)
	}
	return nil
}

// inputPaths returns where the job finds each input, by name.
func (n *node) inputPaths() map[string]string {
	paths := map[string]string{}
	for name, path := range n.supplies.Inputs {
		paths[name] = string(path)
	}
	for name, path := range workspace.InputPaths(n.Plan, n.self, n.supplies.Inputs) {
		paths[name] = filepath.Join(n.folders.top, path)
	}
	return paths
}

// folderVariables returns the variables that tell the job where things are.
func (n *node) folderVariables() shell.Environ {
	env := shell.Environ{
		"SORTIE_OUTPUT":   n.folders.outputs(),
		"SORTIE_SCRATCH":  n.folders.scratch(),
		"SORTIE_METRICS":  n.folders.metrics,
		"SORTIE_FINISHED": n.folders.finished(),
	}
	// A batch script takes this for its project, and copies its results there.
	const submitDir = "SLURM_SUBMIT_DIR"
	if os.Getenv(submitDir) != "" {
		env[submitDir] = n.folders.work
	}
	for name, path := range n.inputPaths() {
		env[plan.InputVariable(name)] = path
	}
	return env
}
