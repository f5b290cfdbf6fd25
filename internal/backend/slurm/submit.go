package slurm

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/dir"
)

// Backend implements backend.Backend on a login node.
type Backend struct {
	store  dir.Store
	tools  tools
	jobEnv shell.Environ
	// identity is what Identify has found.
	identity atomic.Pointer[string]
}

// New returns a backend that runs Slurm's commands in the environment that
// toolEnv returns, and whose jobs log in starting from jobEnv.
func New(s dir.Store, toolEnv func() (shell.Environ, error), jobEnv shell.Environ) *Backend {
	return &Backend{store: s, jobEnv: outsideJob(jobEnv), tools: func() (shell.Environ, error) {
		env, err := toolEnv()
		return outsideJob(env), err
	}}
}

func (b *Backend) sbatch(ctx context.Context, r backend.Request, dir string, args ...string) (stdout, stderr string, err error) {
	cmd, err := b.tools.command("sbatch", args...)
	if err != nil {
		return "", "", err
	}
	cmd.Env = shell.Parse(cmd.Env).Without(overriders(string(r.Text))...).Without(r.Withheld...).List()
	cmd.Dir, cmd.Stdin = dir, strings.NewReader(string(r.Text))
	return runTool(ctx, cmd)
}

// Submit implements backend.Backend.
func (b *Backend) Submit(ctx context.Context, r backend.Request) (run.Receipt, error) {
	folder := b.store.Path(run.Folder(r.Key.Run).Launch())
	if err := b.recordInherited(ctx, r.Key); err != nil {
		return run.Receipt{}, err
	}
	args := []string{"--parsable"}
	if strings.Contains(folder, "%") { // Slurm would expand it, even as part of the working folder
		output := strings.ReplaceAll(filepath.Join(folder, run.RunnerLogName), "%", "%%")
		if arrayLine().MatchString(string(r.Text)) {
			output += ".%a"
		}
		args = append(args, "--output="+output)
	}
	stdout, stderr, err := b.sbatch(ctx, r, folder, args...)
	// A site limits how many jobs a user may have queued, and tells only by refusing.
	for tooMany().MatchString(stderr) && err != nil && halveArray(&r) {
		stdout, stderr, err = b.sbatch(ctx, r, folder, args...)
	}
	native := parseSubmitted(stdout)
	_, refused := errors.AsType[*process.Failure](err)
	switch {
	case native != "" && err == nil:
		return run.Receipt{Native: native, Notices: notices(stderr)}, nil
	case err == nil:
		return run.Receipt{}, fmt.Errorf("sbatch printed %q and no job id, so %w", stdout, backend.ErrUnknownOutcome)
	case native != "" || isUnreachable(err):
		return run.Receipt{}, fmt.Errorf("%w; %w", err, backend.ErrUnknownOutcome)
	case refused:
		return run.Receipt{}, problem.Errorf(invalidRequest, "Slurm refused the job: %s", strings.Join(notices(stderr), "; ")).
			WithFix("`sortie check` prints the batch script, and `sortie ls` what you have queued")
	}
	return run.Receipt{}, err
}

var (
	arrayLine = text.Pattern(`(?m)^#SBATCH --array=0-(\d+)%`)
	tooMany   = text.Pattern(`MaxSubmit|GrpSubmit|job submit limit|Invalid job array spec`)
)

// halveArray reports whether there was an array left to halve.
func halveArray(r *backend.Request) bool {
	m := arrayLine().FindStringSubmatch(string(r.Text))
	if m == nil || m[1] == "0" {
		return false
	}
	r.Text = text.Raw(strings.NewReplacer(m[0], fmt.Sprintf("#SBATCH --array=0-%d%%", atoi(m[1])/2), "#SBATCH --no-requeue\n", "#SBATCH --requeue\n").Replace(string(r.Text)))
	return true
}

// A site's wrapper may ignore --parsable, or print more.
var submittedForm = text.Pattern(`(?m)^(?:(\d+)(?:;(\S+))?|Submitted batch job (\d+)(?: on cluster (\S+))?)\s*$`)

func parseSubmitted(stdout string) string {
	all := submittedForm().FindAllStringSubmatch(stdout, -1)
	if all == nil {
		return ""
	}
	m := all[len(all)-1]
	return strings.TrimSuffix(m[1]+m[3]+";"+m[2]+m[4], ";")
}

// notices returns sbatch's lines without its prefixes.
func notices(stderr string) (lines []string) {
	for _, line := range text.LastLines(stderr, 20) {
		for _, prefix := range []string{"sbatch: ", "error: ", "Batch job submission failed: ", "allocation failure: "} {
			line = strings.TrimPrefix(line, prefix)
		}
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, line)
		}
	}
	return lines
}

var unreachableForm = text.Pattern(`(?i)timed out|did not answer|unable to contact|zero bytes|connection (refused|reset)|` +
	`communication (connection|shutdown) failure|message (send|receive) failure|temporarily un|backup controller|exited with 1[3-5]\d`)

// isUnreachable reports whether a tool failed without hearing the controller's answer.
func isUnreachable(err error) bool { return unreachableForm().MatchString(err.Error()) }

// Release implements backend.Backend.
func (b *Backend) Release(ctx context.Context, k run.Key) error {
	// Asking first finds a job whose id was never learnt, and spares one that has since got this id.
	jobs, err := b.queue(ctx, k)
	if err != nil {
		return err
	}
	_, cluster := splitNative(k.Native)
	var ids []string
	for _, j := range jobs {
		if j.belongsTo(k) && j.status().Phase != run.PhaseEnded {
			ids = append(ids, j.id)
		}
	}
	if ids == nil {
		return nil
	}
	_, err = b.tools.output(ctx, "scancel", append(clusterFlag(cluster), ids...)...)
	return err
}
