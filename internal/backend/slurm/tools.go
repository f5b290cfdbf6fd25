// Package slurm is the backend that runs a job as one Slurm allocation.
//
// It reads Slurm's text output, since its JSON differs between versions and is
// wrong in some, and it needs no accounting.
package slurm

import (
	"context"
	"os/exec"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/process"
)

// toolPatience outlasts the retries that Slurm's tools make when the controller is down.
const toolPatience = 90 * time.Second

// tools runs Slurm's commands in the environment that the function returns.
type tools func() (shell.Environ, error)

func (t tools) command(name string, args ...string) (*exec.Cmd, error) {
	env, err := t()
	if err != nil {
		return nil, err
	}
	path, err := process.LookPath(name, env["PATH"], "")
	if err != nil {
		return nil, problem.Errorf(problem.CommandNotFound, "%s is not on the PATH of a login shell", name).
			WithFix("set the target's host to a login node of the cluster, or use --kind ssh for a host without Slurm")
	}
	cmd := exec.Command(path, args...)
	// A user's display settings would filter and reformat the answers.
	cmd.Env = env.Without("SQUEUE_*", "SINFO_*", "SACCT_*", "SCANCEL_*", "SLURM_TIME_FORMAT").List()
	return cmd, nil
}

func (t tools) output(ctx context.Context, name string, args ...string) (string, error) {
	cmd, err := t.command(name, args...)
	if err != nil {
		return "", err
	}
	stdout, _, err := runTool(ctx, cmd)
	return stdout, err
}

func runTool(ctx context.Context, cmd *exec.Cmd) (stdout, stderr string, err error) {
	ctx, cancel := context.WithTimeout(ctx, toolPatience)
	defer cancel()
	return process.Output(ctx, cmd)
}

// outsideJob drops what an enclosing allocation set, which would pin or break the new job.
func outsideJob(env shell.Environ) shell.Environ {
	outside := env.Without("SLURM_*", "SLURMD_*", "SRUN_*", "PMI_*", "PMIX_*")
	if env["SLURM_JOB_ID"] != "" {
		outside = outside.Without("CUDA_VISIBLE_DEVICES", "TMPDIR")
	}
	return outside.With(env.Only("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT"))
}

// splitNative takes apart "123" or "123;east", as sbatch prints them.
func splitNative(native string) (id, cluster string) {
	id, cluster, _ = strings.Cut(native, ";")
	return id, cluster
}

// clusterFlag names a cluster only if sbatch did: the flag fails on sites without accounting.
func clusterFlag(cluster string) []string {
	if cluster == "" {
		return nil
	}
	return []string{"-M", cluster}
}

// rows splits output into lines of n fields, skipping others such as "CLUSTER: east".
func rows(output string, n int) [][]string {
	var all [][]string
	for line := range strings.Lines(output) {
		fields := strings.SplitN(line, "|", n)
		if len(fields) < n {
			continue
		}
		for i := range fields {
			fields[i] = strings.TrimSpace(fields[i])
		}
		all = append(all, fields)
	}
	return all
}
