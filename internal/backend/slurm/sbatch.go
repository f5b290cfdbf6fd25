package slurm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/text"
)

// An sbatchResult is what came of one call of sbatch.
type sbatchResult struct {
	stdout, stderr string
	err            error
}

// sbatch sends a request. It runs in the folder dir, or in this process's own if that is empty.
func (b *Backend) sbatch(ctx context.Context, r backend.Request, dir string, args ...string) sbatchResult {
	cmd, err := b.tools.command("sbatch", args...)
	if err != nil {
		return sbatchResult{err: err}
	}

	script := string(r.Text)
	env := shell.Parse(cmd.Env).Without(overridingVariables(script)...).Without(r.Withheld...)
	cmd.Env = env.List()
	cmd.Dir = dir
	cmd.Stdin = strings.NewReader(script)

	stdout, stderr, err := b.tools.run(ctx, cmd)
	return sbatchResult{stdout: stdout, stderr: stderr, err: err}
}

var tooManyJobsForm = text.Pattern(`MaxSubmit|GrpSubmit|job submit limit|Invalid job array spec`)

// sbatchWithinLimit is sbatch, but halves the request's array until the site takes it.
// A site limits how many jobs a user may have queued, and tells only by refusing.
func (b *Backend) sbatchWithinLimit(ctx context.Context, r *backend.Request, dir string, args ...string) sbatchResult {
	for {
		result := b.sbatch(ctx, *r, dir, args...)
		if !result.isRefusal() || !tooManyJobsForm().MatchString(result.complaint()) {
			return result
		}
		smaller, ok := halveArray(string(r.Text))
		if !ok {
			return result
		}
		r.Text = text.Raw(smaller)
	}
}

// arrayLine matches a script's line for an array, and captures the number of its last task.
var arrayLine = text.Pattern(`(?m)^#SBATCH --array=0-(\d+)%`)

// halveArray returns the script with half of its tasks, and reports whether there was an array left to halve.
// The tasks that stay must then requeue themselves for the other trials.
func halveArray(script string) (string, bool) {
	match := arrayLine().FindStringSubmatch(script)
	if match == nil || match[1] == "0" {
		return "", false
	}
	halved := fmt.Sprintf("#SBATCH --array=0-%d%%", atoi(match[1])/2)
	edits := strings.NewReplacer(match[0], halved, "#SBATCH --no-requeue\n", "#SBATCH --requeue\n")
	return edits.Replace(script), true
}

// hasFailed reports whether sbatch ran, and exited with a code other than 0.
func (r sbatchResult) hasFailed() bool {
	_, hasFailed := errors.AsType[*process.Failure](r.err)
	return hasFailed
}

// isRefusal reports whether Slurm has surely said no.
func (r sbatchResult) isRefusal() bool {
	return r.hasFailed() && !isUnreachable(r.err) && parseSubmitted(r.stdout) == ""
}

// noNews matches the lines of a wrapper's output that are only a rule, or a check that has passed.
// It also matches what sbatch adds to the words of a site's plugin.
var noNews = text.Pattern(`^[^\pL\pN]*$|\.\.\.\s*OK$|^Unspecified error$`)

// complaint returns the words of a refusal. A site's wrapper may print them on either stream.
func (r sbatchResult) complaint() string {
	lines := slices.DeleteFunc(slices.Concat(notices(r.stdout), notices(r.stderr)), noNews().MatchString)
	if len(lines) == 0 {
		return "sbatch gave no reason"
	}
	return strings.Join(lines, "; ")
}

var partitionForm = text.Pattern(`to start at .* in partition (\S+)`)

// partition returns the one in which --test-only says that the job would start, or "".
func (r sbatchResult) partition() string {
	if match := partitionForm().FindStringSubmatch(r.stdout + r.stderr); match != nil {
		return match[1]
	}
	return ""
}

// submittedForm matches both ways to give a job's id, since a site's wrapper may ignore --parsable, or print more.
var submittedForm = text.Pattern(`(?m)^(?:(\d+)(?:;(\S+))?|Submitted batch job (\d+)(?: on cluster (\S+))?)\s*$`)

// parseSubmitted returns the last native id that sbatch has printed, or "".
func parseSubmitted(stdout string) string {
	matches := submittedForm().FindAllStringSubmatch(stdout, -1)
	if matches == nil {
		return ""
	}

	// The groups of the form that did not match are empty.
	last := matches[len(matches)-1]
	id := last[1] + last[3]
	cluster := last[2] + last[4]
	if cluster == "" {
		return id
	}
	return id + ";" + cluster
}

var noticePrefixes = []string{"sbatch: ", "error: ", "Batch job submission failed: ", "allocation failure: "}

// notices returns the last lines that sbatch has printed on a stream, without its prefixes.
func notices(output string) []string {
	var lines []string
	for _, line := range text.LastLines(output, 20) {
		for _, prefix := range noticePrefixes {
			line = strings.TrimPrefix(line, prefix)
		}
		line = strings.TrimSpace(line)
		if line != "" {
			lines = append(lines, line)
		}
	}
	return lines
}

var directiveName = text.Pattern(`(?m)^#SBATCH --([a-z-]+)`)

// irregularVariables lists, by option, the variables that beat it and are not named after it.
var irregularVariables = map[string][]string{
	"time":          {"SBATCH_TIMELIMIT"},
	"gpus-per-node": {"SBATCH_GRES", "SBATCH_GPUS*"},
	"mem":           {"SBATCH_MEM_PER_*"},
	"gres":          {"SBATCH_GPUS*"},
	"requeue":       {"SBATCH_NO_REQUEUE"},
	"no-requeue":    {"SBATCH_REQUEUE"},
}

// overridingVariables lists the SBATCH_* variables that would beat the script's own lines.
func overridingVariables(script string) []string {
	names := []string{"SBATCH_ARRAY_INX", "SBATCH_WAIT", "SBATCH_EXPORT", "SBATCH_ERROR"}
	for _, match := range directiveName().FindAllStringSubmatch(script, -1) {
		name := match[1]
		names = append(names, "SBATCH_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_")))
		names = append(names, irregularVariables[name]...)
	}
	return names
}
