//go:build unix

package slurm

import (
	"fmt"
	"strings"
	"testing"
)

// A rule refuses a script that has one text and lacks another. Every script has the empty text.
type rule struct{ has, lacks, complaint string }

func (r rule) refuses(script string) bool {
	return strings.Contains(script, r.has) && (r.lacks == "" || !strings.Contains(script, r.lacks))
}

func TestSurveyFindsWhatASiteWants(t *testing.T) {
	needsAccount := rule{lacks: "--account=lab", complaint: "You must specify an Account"}
	needsPartition := rule{lacks: "--partition=", complaint: "No partition specified or system default partition"}
	gpusAreApart := rule{has: "--g", lacks: "--partition=gpu", complaint: noSuchNodes}

	for name, c := range map[string]struct {
		target          targetOptions
		accounts, nodes string
		rules           []rule
		want, warning   string
		needsAccount    bool
	}{
		"nothing": {},
		"an account and partitions": {
			accounts:     "course|\nlab|\n",
			rules:        []rule{needsAccount, needsPartition, gpusAreApart},
			want:         "partition=cpu gpu_partition=gpu",
			needsAccount: true,
		},
		"an account that Slurm does not list": {
			rules:        []rule{needsAccount},
			warning:      "Slurm refuses a small job: You must specify an Account",
			needsAccount: true,
		},
		"what the target's options have": {
			target: targetOptions{SbatchOptions: []string{"-A lab", "-p gpu"}},
			rules:  []rule{needsAccount, needsPartition, gpusAreApart},
		},
		"a misspelt partition": {
			target:  targetOptions{Partition: "gup"},
			rules:   []rule{{has: "=gup", complaint: "Invalid partition name specified"}},
			warning: "Slurm refuses a small job: Invalid partition name specified",
		},
		"the ordinary QOS": {
			accounts: "lab|high,normal\n",
			rules:    []rule{{lacks: "--qos", complaint: "name a QOS"}},
			want:     "qos=normal",
		},
		"another form for GPUs, and no memory": {
			rules: []rule{{has: "--gres", complaint: "no"}, gpusAreApart, {has: "--mem", complaint: "no"}},
			want:  "gpu_request=per-node gpu_partition=gpu memory_request=none",
		},
		"only jobs with GPUs": {
			rules:   []rule{{lacks: "--gres", complaint: "GPUs only"}, {has: "--mem", complaint: "no"}},
			want:    "memory_request=none",
			warning: "Slurm refuses a small job: GPUs only",
		},
		"no GPUs for this user": {
			rules:   []rule{{has: "--g", complaint: "QOSMaxGRESPerUser"}},
			warning: "Slurm refuses a job with one GPU: QOSMaxGRESPerUser",
		},
		"slices of GPUs": {nodes: "cpu|2|8|9|gpu:a100:2,gpu:a100_1g.5gb:14|\n", want: "gpu_type=a100"},
		"GPUs that only a partition's name tells of": {
			nodes: "cpu|9|8|9|(null)|\ngpu|2|8|9|(null)|\n",
			want:  "gpu_request=none gpu_partition=gpu",
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFakeSlurm(t)
			f.on("sacctmgr", reply{stdout: c.accounts})
			if c.nodes != "" {
				f.on("sinfo", reply{stdout: c.nodes})
			}
			f.onCall("sbatch --test-only", func(sent call) reply {
				for _, r := range c.rules {
					if r.refuses(sent.stdin) {
						return refusal(r.complaint)
					}
				}
				return reply{}
			})

			overview, _ := f.Survey(t.Context(), targetWith(c.target))
			var proposed []string
			for _, p := range overview.Proposals {
				proposed = append(proposed, p.Key+"="+p.Value)
			}
			equal(t, "the proposals", strings.Join(proposed, " "), c.want)
			equal(t, "the warnings", overview.Warnings.Error(), c.warning)
			equal(t, "whether it needs an account", overview.NeedsAccount, c.needsAccount)
		})
	}
}

func TestSurveyFindsPyxis(t *testing.T) {
	for help, want := range map[string]bool{"  --container=DIR\n": false, "  --container-image=[USER@]IMAGE\n": true} {
		f := newFakeSlurm(t)
		f.on("srun --help", reply{stdout: help})
		overview, _ := f.Survey(t.Context(), targetWith(targetOptions{}))
		equal(t, help, overview.HasPyxis, want)
	}
}

func TestSurveyOfASiteThatNeverRepeatsItselfEnds(t *testing.T) {
	f := newFakeSlurm(t)
	f.on("sacctmgr", reply{stdout: "a|\nb|\nc|\n"})
	f.onCall("sbatch", func(call) reply { return refusal(fmt.Sprint("wrong project, QOS or task ", len(f.calls))) })
	overview, _ := f.Survey(t.Context(), targetWith(targetOptions{}))
	equal(t, "the proposals", len(overview.Proposals), 0)
	equal(t, "the warnings", len(overview.Warnings), 1)
	equal(t, "the tests", len(f.callsOf("sbatch")), maxTests)
}
