//go:build e2e && linux

package e2e

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/sortie/sortie/test/testenv"
)

// firstJob is the one job file for all sites. Each process says which GPUs it may use, and on how many CPUs.
const firstJob = `
resources: {accelerators: 2, memory: 2GB, time: 20m}
run: |
  echo "$(hostname) has GPUs ${CUDA_VISIBLE_DEVICES-${ROCR_VISIBLE_DEVICES-all}}, and $(nproc) CPUs"
  pwd > where
`

// A site is a profile of the test cluster, and what sortie must make of it.
type site struct {
	name string
	// refusal is how the problems of firstJob begin while the target has no settings. It is empty if the job passes.
	refusal string
	// settings are all that `target add` must store, besides the kind and the way to the host.
	settings []string
	// gpus is what the job sees.
	gpus string
	// more tries what is special about the site.
	more func(*user)
}

// newUserAt makes a user of a site, whose target "there" has no settings yet.
func newUserAt(t *testing.T, name string) *user {
	u := newUserOf(t, ownRig(t, "RIG_SITE="+name), "slurm")
	u.admin("login", `sed -i 's/ SCRATCH=.*//' /home/alice/.profile`) // The site has its own.
	u.ok(u.addWithoutRoot("--no-check")...)
	return u
}

func (u *user) addWithoutRoot(flags ...string) []string {
	args := u.addArguments("there", flags...)
	root := slices.Index(args, "--root")
	return slices.Delete(args, root, root+2)
}

func (s site) test(t *testing.T) {
	t.Parallel()
	u := newUserAt(t, s.name)
	u.job(firstJob)
	if s.refusal != "" {
		first := u.finds(nil, "warning root-in-home root: ").Problems[0]
		if !strings.HasPrefix(first.Message, "Slurm refuses the job: "+s.refusal) {
			t.Errorf("the first problem is %q", first.Message)
		}
	}

	added := u.ok(u.addWithoutRoot("--yes")...).neverSays("warning")
	t.Log(added.stderr.String())
	var proposed []string
	for line := range strings.Lines(added.stderr.String()) {
		if setting, _, isProposal := strings.Cut(line, "  # "); isProposal {
			proposed = append(proposed, strings.TrimSpace(setting))
		}
	}
	equal(t, "the settings", strings.Join(proposed, ", "), strings.Join(s.settings, ", "))

	u.ok("run").neverSays("warning").says(" has GPUs " + s.gpus + ",")
	if where := u.collected("work/where"); !strings.HasPrefix(where, "/scratch/") {
		t.Errorf("the job worked in %s", where)
	}
	u.ok("run", "--num-nodes", "2").neverSays("warning").says("g1 has GPUs "+s.gpus+",", "g2 has GPUs "+s.gpus+",")
	if s.more != nil {
		s.more(u)
	}
}

func TestSiteLikeTACC(t *testing.T) {
	site{
		name:    "tacc",
		refusal: "Welcome to the cluster; --> Submission error: --mem is not supported",
		settings: []string{
			"partition: gg", "task_request: per-node", "gpu_request: none", "gpu_partition: gh", "memory_request: none",
			"root: $SCRATCH/sortie",
		},
		gpus: "all",
		more: func(u *user) { u.ok("run", "--gpus", "0", "--partition", "gh").says(" has GPUs all,") },
	}.test(t)
}

func TestSiteLikePerlmutter(t *testing.T) {
	if runtime.NumCPU() < 2 {
		testenv.Lacks(t, "two CPUs, to see a process bound to one")
	}
	site{
		name:     "perlmutter",
		refusal:  "Job request does not match any supported policy.",
		settings: []string{"constraint: cpu", "gpu_constraint: gpu", "root: $SCRATCH/sortie"},
		gpus:     "0,1",
		more: func(u *user) {
			if log := u.ok("logs").out(); strings.Contains(log, "and 1 CPUs") {
				u.t.Errorf("a job on two whole nodes was bound to one core:\n%s", log)
			}
			u.ok("check", "--gpus", "A100:2").says("--constraint=gpu&a100\n", "--gres=gpu:2\n", "partition regular_gpu")
		},
	}.test(t)
}

func TestOneRunChoosesItsNodes(t *testing.T) {
	t.Parallel()
	u := newUser(t, "slurm")
	u.job(`
name: my model
resources: {exclude: [c1, c2]}
sbatch_options: [--comment=kept]
run: echo "$(hostname) [${CUDA_VISIBLE_DEVICES-all}] $(squeue -h -j $SLURM_JOB_ID -o '%j %k')"
`)
	// The GPUs of g1 are Slurm's to hand out, and c1 has none that Slurm knows of.
	output := u.ok("run").out()
	equal(t, "the output", output, fmt.Sprintf("g1 [] my_model.%s kept\n", u.status().ID))
	output = u.ok("rerun", "--exclude", "c2,g1").out()
	equal(t, "that of the rerun", output, fmt.Sprintf("c1 [all] my_model.%s kept\n", u.status().ID))
	u.ok("run", "--exclude", "c1", "--num-nodes", "2").says("g1 [] ")

	u.finds([]string{"--constraint", "none-such"}, "error slurm-request-invalid Invalid feature specification")
	u.finds([]string{"--reservation", "none-such"}, "error slurm-request-invalid scontrol show reservation")
	u.finds([]string{"--gpus", "2", "--sbatch-option=--gres=gpu:1"}, "error slurm-request-invalid asks for 2 GPUs")
	u.ok("check", "--on", "local").says("not used on local: exclude, sbatch_options")
}

func TestFailedTrialIsFailedToSlurm(t *testing.T) {
	t.Parallel()
	u := newUser(t, "slurm")
	u.job("{name: trials, run: 'exit $SORTIE_PARAM_CODE', sweep: {parallel: 1, params: {code: [0, 3]}}}")
	id := u.submit()
	u.try("wait")
	states := func() string { return u.admin("login", "squeue -h -t all -o %T -n trials."+id+" | sort | xargs") }
	u.eventually("Slurm has seen both end", func() bool { return !strings.Contains(states(), "ING") })
	equal(t, "the states", states(), "COMPLETED FAILED")
}

func TestModuleChoosesTheScheduler(t *testing.T) {
	t.Parallel()
	u := newUser(t, "slurm")
	// The dot hides it from the other users of the cluster.
	module := ".slurm-of-" + strings.TrimPrefix(u.there, "/home/alice/")
	testenv.Write(t, u.hostPath("/opt/modulefiles"), map[string]string{
		module + ".lua": fmt.Sprintf("prepend_path('PATH', '%s/bin')", u.there),
	})
	const noted = `echo "${real##*/} $SITE" >>$notes; exec $real "$@"`
	notes := u.wrap(map[string]string{"sbatch": noted, "squeue": noted, "scancel": noted})
	u.env = slices.DeleteFunc(u.env, func(pair string) bool { return strings.HasPrefix(pair, "PATH=") })
	u.addTarget("there", "--module", module, "--env", "SITE=west", "--sbatch-option=--hold")

	u.submit("--", "true")
	u.ok("cancel")
	calls := strings.Split(strings.TrimSpace(notes()), "\n")
	slices.Sort(calls)
	equal(t, "the calls", strings.Join(slices.Compact(calls), ", "), "sbatch west, scancel west, squeue west")
}
