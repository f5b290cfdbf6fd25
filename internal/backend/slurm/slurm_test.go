//go:build unix

package slurm

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/test/testenv"
)

func TestParseSubmitted(t *testing.T) {
	for stdout, want := range map[string]string{
		"123\n": "123", "123;east\n": "123;east", "Submitted batch job 123 on cluster east\n": "123;east",
		"You have 40 hours left\n77\n": "77", "quota 12 exceeded": "",
	} {
		if got := parseSubmitted(stdout); got != want {
			t.Errorf("%q gives %q", stdout, got)
		}
	}
}

var site = parseCluster("DefMemPerCPU            = 256\nKillWait                = 30 sec\n",
	"PartitionName=cpu Default=YES MaxTime=3-00:00:00\nPartitionName=gpu Default=NO MaxTime=UNLIMITED DefMemPerNode=4000\n",
	"cpu|100|48|192000|(null)\ngpu|2|16|128000|gpu:nvidia_a100-sxm4-80gb:4(S:0-1),gpu:a10:2,mps:400\ngpu|5|8|64000|gpu:4(S:0,1)\n")

func TestClusterDescription(t *testing.T) {
	gpu, _ := site.partition("gpu")
	if got := gpu.offer(); got != "2 x 16 CPUs, 125 GB, 2 a10 GPUs, 4 nvidia_a100-sxm4-80gb GPUs; 5 x 8 CPUs, 62.5 GB, 4 GPUs" {
		t.Error(got)
	}
	for wanted, want := range map[string]string{"A100": "nvidia_a100-sxm4-80gb", "a100-80GB": "nvidia_a100-sxm4-80gb", "A10": "a10", "H100": "H100", "": ""} {
		if got := site.gpuType(wanted, ""); got != want {
			t.Errorf("%q is %q", wanted, got)
		}
	}
}

func script(p plan.Plan) string {
	p.ID, p.Runner = "id", "runner"
	request, _, _ := buildRequest("/my root", &p, run.Key{Run: "id"}, site, site.layOut(&p))
	return string(request.Text)
}

var learnerAndActors = []plan.Role{
	{Nodes: 1, Resources: plan.Resources{CPUs: 4, GPUs: 1, GPUType: "A10", Partition: "gpu"}},
	{Nodes: 3, Resources: plan.Resources{CPUs: 6}},
}

func TestBatchScript(t *testing.T) {
	const want = `#!/bin/sh
#SBATCH --job-name=id
#SBATCH --output=runner.log
#SBATCH --open-mode=append
#SBATCH --no-requeue
exec '/my root/bin/runner' runner lead --root '/my root' --run id --placement 0 --eviction-grace 18s
`
	if got := script(plan.Plan{Roles: []plan.Role{{Nodes: 1}}}); got != want {
		t.Errorf("the least job is\n%s", got)
	}
	for _, c := range []struct {
		plan plan.Plan
		want []string
	}{
		{plan.Plan{Roles: learnerAndActors, Time: 49*time.Hour + time.Second, Retries: 1},
			[]string{"--requeue\n", "--time=2-01:01:00\n", "--gres=gpu:a10:1\n#SBATCH hetjob\n", "--nodes=3\n#SBATCH --cpus-per-task=6\nexec", "--placement 0/1,2,3 "}},
		{plan.Plan{Roles: learnerAndActors, Packed: true},
			[]string{"--partition=gpu\n#SBATCH --nodes=2\n#SBATCH --cpus-per-task=12\n#SBATCH --gres=gpu:a10:1\nexec", "--placement 0+2,1+3 "}},
	} {
		for _, want := range c.want {
			if got := script(c.plan); !strings.Contains(got, want) {
				t.Errorf("want %q in\n%s", want, got)
			}
		}
	}
}

func TestTargetCanAddReplaceAndDropOptions(t *testing.T) {
	got := script(plan.Plan{Roles: []plan.Role{{Nodes: 1, Resources: plan.Resources{Memory: units.GB}}}, Target: plan.Target{
		Options: plan.Options{}.With(targetOptions{Partition: "cpu", SbatchOptions: []string{"--open-mode=", "-p other", "--mem-per-cpu 2G", "--requeue", "-C 'a|b'", `--comment=say "hi" # $(id)`, "--exclusive"}}),
	}})
	const want = `--output=runner.log
#SBATCH --partition=other
#SBATCH --mem-per-cpu=2G
#SBATCH --requeue
#SBATCH -C a|b
#SBATCH --comment="say \"hi\" # $(id)"
#SBATCH --exclusive
exec`
	if !strings.Contains(got, want) {
		t.Error(got)
	}
	if _, problems := applyTargetOptions(nil, []string{"exclusive", "--x=a\nrm -rf y", "--array=1-3"}); len(problems) != 3 {
		t.Error(problems)
	}
}

// These are the answers that the test cluster cannot be made to give.
func TestStatus(t *testing.T) {
	const id, other = "1t6qtcwern5m", "1t6qtcwern5z"
	for name, c := range map[string]struct {
		squeue, sacct, log string
		phase              run.Phase
		want               string
	}{
		"sacct has no row yet":   {"7|PENDING|0|0|QOSMaxJobs|" + id, "", "", run.PhaseQueued, " you are at a limit of its QOS (QOSMaxJobs)"},
		"an unknown state":       {"7|EXPEDITING|0|0|None|" + id, "", "", run.PhaseQueued, " Slurm says EXPEDITING"},
		"it may yet be requeued": {"7|PREEMPTED|0|1|None|" + id, "", "", run.PhaseQueued, " it was preempted"},
		"it will not be":         {"7|PREEMPTED|0|0|None|" + id, "", "", run.PhaseEnded, "preempted"},
		"cancelled by someone":   {"", "7|CANCELLED by 1234|" + id, "", run.PhaseEnded, "cancelled"},
		"a long state":           {"", "7|OUT_OF_MEMORY|" + id, "", run.PhaseEnded, "out-of-memory"},
		"a step's row":           {"", "7|COMPLETED|" + id + "\n7.0|CANCELLED|step", "", run.PhaseEnded, " Slurm says COMPLETED"},
		"the id was reused":      {"7|RUNNING|0|0|None|" + other, "", "", run.PhaseAbsent, " Slurm no longer knows"},
		"a duplicate has ended":  {"7|COMPLETED|0|0|None|" + id + "\n8|RUNNING|0|0|None|" + id, "", "", run.PhaseRunning, ""},
		"an old kill for memory": {"", "", "*** JOB 7 ON c1 CANCELLED AT 1 DUE TO TIME LIMIT ***\nDetected 1 oom_kill event", run.PhaseEnded, "time-limit"},
		"only the log knows": {"", "", "*** JOB 7 ON c1 CANCELLED AT 1 DUE TO JOB REQUEUE ***\n" + startMark +
			"\nslurmstepd: error: Detected 1 oom_kill event in StepId=7.batch.", run.PhaseEnded, "out-of-memory"},
	} {
		root := testenv.Dir(t, map[string]string{
			"squeue": "#!/bin/sh\necho '" + c.squeue + "'", "sacct": "#!/bin/sh\necho '" + c.sacct + "'", "runs/" + id + "/launches/1/runner.log": c.log,
		})
		b := New(dir.Store(root), func() (shell.Environ, error) { return shell.Environ{"PATH": root + ":" + os.Getenv("PATH")}, nil }, nil)
		key := run.Key{Run: id, Native: "7"}
		statuses, err := b.Status(t.Context(), []run.Key{key})
		if s := statuses[key]; err != nil || s.Phase != c.phase || !strings.HasPrefix(fmt.Sprint(s.Reason, " ", s.Detail), c.want) {
			t.Errorf("%s: %+v, %v", name, s, err)
		}
	}
}
