//go:build unix

package slurm

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/lib/yamlfile"
	"github.com/sortie/sortie/internal/plan"
)

func learnerAndActors() *plan.Plan {
	return planOf(
		nodesOf(1, plan.Resources{CPUs: 4, GPUs: 1, GPUType: "A10", Partition: "gpu"}),
		nodesOf(3, plan.Resources{CPUs: 6}),
	)
}

// leaderLine returns a script's last line.
func leaderLine(placement string) string {
	return "exec '/my root/bin/runner' runner lead --root '/my root' --run 1t6qtcwern5m --placement " +
		placement + " --eviction-grace 18s\n"
}

func TestScriptOfTheLeastJob(t *testing.T) {
	equal(t, "the script", requestFor(leastPlan()).Text, `#!/bin/sh
#SBATCH --job-name=1t6qtcwern5m
#SBATCH --output=runner.log
#SBATCH --open-mode=append
#SBATCH --no-requeue
#SBATCH --nodes=1
`+leaderLine("0"))
}

func TestScriptOfAHeterogeneousJob(t *testing.T) {
	p := learnerAndActors()
	p.Time = 49*time.Hour + time.Second
	p.Retries = 1
	equal(t, "the script", requestFor(p).Text, `#!/bin/sh
#SBATCH --job-name=1t6qtcwern5m
#SBATCH --output=runner.log
#SBATCH --open-mode=append
#SBATCH --requeue
#SBATCH --partition=gpu
#SBATCH --time=2-01:01:00
#SBATCH --nodes=1
#SBATCH --cpus-per-task=4
#SBATCH --gres=gpu:a10:1
#SBATCH hetjob
#SBATCH --job-name=1t6qtcwern5m
#SBATCH --output=runner.log
#SBATCH --open-mode=append
#SBATCH --requeue
#SBATCH --time=2-01:01:00
#SBATCH --nodes=3
#SBATCH --cpus-per-task=6
`+leaderLine("0/1,2,3"))
}

func TestScriptOfAPackedJob(t *testing.T) {
	p := learnerAndActors()
	p.Packed = true
	p.Roles[0].Resources.Memory = 8 * units.GB
	equal(t, "the script", requestFor(p).Text, `#!/bin/sh
#SBATCH --job-name=1t6qtcwern5m
#SBATCH --output=runner.log
#SBATCH --open-mode=append
#SBATCH --no-requeue
#SBATCH --partition=gpu
#SBATCH --nodes=2
#SBATCH --cpus-per-task=12
#SBATCH --mem=9728M
#SBATCH --gres=gpu:a10:1
`+leaderLine("0+2,1+3"))
}

func TestScriptOfASweep(t *testing.T) {
	for trials, lines := range map[int]string{
		8: "#SBATCH --no-requeue\n#SBATCH --array=0-7%4\n",
		// These are more than the site's MaxArraySize.
		500: "#SBATCH --requeue\n#SBATCH --array=0-99%4\n",
	} {
		equal(t, "the script", requestFor(sweepPlan(trials)).Text, `#!/bin/sh
#SBATCH --job-name=1t6qtcwern5m
#SBATCH --output=runner.log.%a
#SBATCH --open-mode=append
`+lines+"#SBATCH --nodes=1\n"+leaderLine("0"))
	}
}

func TestTargetCanAddReplaceAndDropOptions(t *testing.T) {
	p := planOf(nodesOf(1, plan.Resources{Memory: units.GB, GPUs: 2}))
	p.Target = targetWith(targetOptions{
		Partition: "cpu",
		Account:   "lab",
		QOS:       "high",
		SbatchOptions: []string{
			"--open-mode=",
			"-p other",
			"--mem-per-cpu 2G",
			"--requeue",
			"-C 'a|b'",
			`--comment=say "hi" # $(id)`,
			"--exclusive",
		},
	})
	equal(t, "the script", requestFor(p).Text, `#!/bin/sh
#SBATCH --job-name=1t6qtcwern5m
#SBATCH --output=runner.log
#SBATCH --constraint=a|b
#SBATCH --account=lab
#SBATCH --qos=high
#SBATCH --nodes=1
#SBATCH --gres=gpu:2
#SBATCH --partition=other
#SBATCH --mem-per-cpu=2G
#SBATCH --requeue
#SBATCH --comment="say \"hi\" # $(id)"
#SBATCH --exclusive
`+leaderLine("0"))
}

func TestFaultyTargetOptionsAreRefused(t *testing.T) {
	for item, want := range map[string]string{
		"exclusive":    `the target's sbatch_options has "exclusive", which is not an option`,
		"--x=a\nfalse": `the target's sbatch_options has "--x=a\nfalse", which is not an option`,
		"--array=1-3":  "the target's sbatch_options has --array, which a sortie run cannot use",
		"-W":           "the target's sbatch_options has --wait, which a sortie run cannot use",
	} {
		options, problems := parseOptions(fromTarget, []string{item})
		equal(t, "the problem", problems.Error(), want)
		equal(t, "the options", len(options), 0)
	}
}

func TestDraftNeedsNoCluster(t *testing.T) {
	p := leastPlan()
	p.Runner = ""
	request := Kind.Draft(backend.Config{Access: backend.Access{Root: "/my root"}}, p)
	if !strings.HasSuffix(string(request.Text), leaderLine("0")) {
		t.Errorf("the draft is\n%s", request.Text)
	}
	equal(t, "the plan's runner", p.Runner, "")
}

func TestKeysFillTheOptions(t *testing.T) {
	const entry = "{partition: gpu, account: lab, qos: high, sbatch_options: [--exclusive], layout: packed}"
	file, err := yamlfile.Parse("targets.yaml", []byte(entry))
	if err != nil {
		t.Fatal(err)
	}

	var config backend.Config
	for name, value := range file.Root().Pairs() {
		i := slices.IndexFunc(Kind.Keys, func(key backend.Key) bool { return key.Name == name })
		Kind.Keys[i].Read(value, &config)
	}
	equal(t, "the options", optionsOf(config.Target), targetOptions{
		Partition:     "gpu",
		Account:       "lab",
		QOS:           "high",
		SbatchOptions: []string{"--exclusive"},
		Packed:        true,
	})
}
