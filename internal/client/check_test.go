//go:build unix

package client_test

import (
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/client/clienttest"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/project/jobfile"
	"github.com/sortie/sortie/internal/target"
	"github.com/sortie/sortie/test/testenv"
)

func TestCheckLeavesTheLoadedPlanAlone(t *testing.T) {
	u, fake := newFakeUser(t, map[string]string{"sortie.yaml": "run: torchrun train.py", "train.py": ""})
	job, _ := jobfile.Load("", jobfile.Flags{})
	untouched, _ := jobfile.Load("", jobfile.Flags{})

	checked := u.Client.Check(t.Context(), job, "")

	clienttest.Equal(t, "the loaded plan", job.Plan, untouched.Plan)
	clienttest.Equal(t, "the target", checked.Plan.Target.Name, local)
	clienttest.Equal(t, "the framework", checked.Plan.Roles[0].Framework, plan.Torch)
	clienttest.Equal(t, "the request", string(checked.Report.Request.Text), "fake job "+checked.Plan.ID+"\n")
	clienttest.Equal(t, "the calls", fake.Calls(), []string{"Prepare"})
}

func TestCheckFindsAllProblemsAtOnce(t *testing.T) {
	u, fake := newFakeUser(t, nil)
	fake.Problems = problem.List{problem.Errorf(problem.SlurmRequestInvalid, "no such partition")}
	t.Setenv("UNSET_TOKEN", "")

	checked := u.Check("", `
run: sh missing.sh
secrets: [UNSET_TOKEN]
inputs: {data: ./no-data}
image: ./no-image.sif
resources: {accelerators: tpu-v2-8}`)

	for _, id := range []string{problem.SlurmRequestInvalid, problem.MissingSecret, problem.GPUNotVisible} {
		wantProblem(t, checked.Problems, id)
	}
	clienttest.Contains(t, checked.Problems.Error(), "the input data: ", "there is no image file", "missing.sh")
	_, err := checked.Submit(t.Context())
	wantProblem(t, err, problem.SlurmRequestInvalid)
	clienttest.Equal(t, "the jobs", len(fake.Jobs("")), 0)
}

func TestCheckForAnUnknownTarget(t *testing.T) {
	u, _ := newFakeUser(t, nil)
	wantProblem(t, u.Check("nowhere", simpleJob).Problems, problem.UnknownTarget)
}

func TestCheckOfAnUnreachableTargetStillGivesTheRest(t *testing.T) {
	u, _ := newFakeUser(t, nil)
	u.SetTargets("targets: {cluster: {kind: slurm, host: login}}")
	u.Client.Open = func(backend.Config) (target.Target, error) {
		return nil, problem.Errorf(problem.HostUnreachable, "cannot reach login")
	}

	checked := u.Check("cluster", "{run: sh missing.sh, resources: {cpus: 4}}")

	wantProblem(t, checked.Problems, problem.HostUnreachable)
	wantProblem(t, checked.Problems, problem.FileNotFound)
	clienttest.Contains(t, string(checked.Report.Request.Text), "--cpus-per-task=4")
}

func TestCheckNotesWhatTheJobGets(t *testing.T) {
	u, _ := newFakeUser(t, map[string]string{".gitignore": "data/", "data/rows": "1"})

	checked := u.Check("", `
run: 'true'
envs: {HF_TOKEN: hf_abcdefghijklmnopqrstuvwxyz01234567}
resources: {use_spot: true, disk_size: 200GB}
sweep: {parallel: 2, params: {x: [1, 2, 3]}}`)

	clienttest.Contains(t, strings.Join(checked.Notes, "\n"),
		"not used on local: disk_size, use_spot",
		"handled as secrets, since they look like credentials: HF_TOKEN",
		"a grid sweep of 3 trials, up to 2 at once",
		"add `inputs: {data: ./data}`")
}

func TestSlurmFlagsAreOnlyAWarningElsewhere(t *testing.T) {
	u, _ := newFakeUser(t, nil)
	job, _ := jobfile.Load("", jobfile.Flags{Command: []string{"true"}, Slurm: jobfile.SlurmFlags{Account: "lab"}})

	checked := u.Client.Check(t.Context(), job, "")

	testenv.Must(t, checked.Problems.Err())
	wantProblem(t, checked.Problems, problem.NotSlurm)
}

func TestEnvironmentHintIsGivenUntilTheFirstSubmit(t *testing.T) {
	u, _ := newFakeUser(t, map[string]string{"requirements.txt": ""})
	hasHint := func(checked *client.Checked) bool {
		return strings.Contains(strings.Join(checked.Notes, "\n"), "requirements.txt is not installed")
	}

	first := u.Check("", simpleJob)
	clienttest.Equal(t, "the hint at first", hasHint(first), true)
	_, err := first.Submit(t.Context())
	testenv.Must(t, err)
	clienttest.Equal(t, "the hint after a submit", hasHint(u.Check("", simpleJob)), false)
}

func TestAdvise(t *testing.T) {
	onSlurm := plan.Traits{MayEvict: true}
	partitions := []backend.Partition{{Name: "short"}}
	for name, c := range map[string]struct {
		settings  plan.Target
		found     target.Survey
		proposals []string
		warning   string
	}{
		"a cluster that was added as a plain host": {
			found:     target.Survey{Scheduler: &backend.Overview{Kind: "slurm", Partitions: partitions}},
			proposals: []string{"kind=slurm"},
			warning:   "what may be its login node",
		},
		"a cluster without defaults": {
			settings: plan.Target{Traits: onSlurm},
			found: target.Survey{Scheduler: &backend.Overview{
				Partitions:   partitions,
				NeedsAccount: true,
				Accounts:     []string{"lab"},
				Proposals:    []backend.Proposal{{Key: "partition", Value: "short"}},
			}},
			proposals: []string{"account=lab", "partition=short"},
		},
		"a cluster whose scratch space is a project's": {
			settings: plan.Target{Traits: onSlurm},
			found: target.Survey{
				Scheduler:   &backend.Overview{Partitions: partitions},
				RootInHome:  true,
				CacheInHome: true,
				Scratch:     []target.Space{{Name: "$WORK"}, {Name: "/scratch/lab", Writable: true, IsShared: true}},
			},
			proposals: []string{"root=/scratch/lab/$USER/sortie"},
		},
		"pyxis, and a Docker on the login node": {
			settings: plan.Target{Traits: onSlurm},
			found: target.Survey{
				Scheduler: &backend.Overview{Partitions: partitions, HasPyxis: true},
				Engines:   []string{"docker"},
			},
			proposals: []string{"engine=pyxis"},
		},
		"pyxis, and enroot there too": {
			settings: plan.Target{Traits: onSlurm},
			found: target.Survey{
				Scheduler: &backend.Overview{Partitions: partitions, HasPyxis: true},
				Engines:   []string{"docker", "enroot"},
			},
			proposals: []string{"engine=enroot"},
		},
		"pyxis beside Apptainer": {
			settings: plan.Target{Traits: onSlurm},
			found: target.Survey{
				Scheduler: &backend.Overview{Partitions: partitions, HasPyxis: true},
				Engines:   []string{"apptainer"},
			},
		},
		"an account that has to be chosen": {
			settings: plan.Target{Traits: onSlurm},
			found:    target.Survey{Scheduler: &backend.Overview{Partitions: partitions, NeedsAccount: true}},
			warning:  "Slurm refuses a job that names no account",
		},
		"names that the cluster lacks": {
			settings: plan.Target{
				Traits:  onSlurm,
				Options: plan.Options{}.With(map[string]string{"partition": "short,gpu", "account": "other"}),
			},
			found:   target.Survey{Scheduler: &backend.Overview{Partitions: partitions, Accounts: []string{"lab"}}},
			warning: `the cluster lists no partition "gpu"; Slurm lists no account "other" of yours`,
		},
		"a host with scratch space and no engine": {
			settings:  plan.Target{Name: "box", Engine: "podman"},
			found:     target.Survey{CacheInHome: true, Scratch: []target.Space{{Name: "$SCRATCH", Writable: true}}},
			proposals: []string{"cache=$SCRATCH/sortie-cache"},
			warning:   "box has no podman",
		},
	} {
		t.Run(name, func(t *testing.T) {
			settings := backend.Config{Target: c.settings, Access: backend.Access{Root: backend.DefaultRoot}}
			advice := client.Advise(settings, c.found)
			var proposals []string
			for _, p := range advice.Proposals {
				proposals = append(proposals, p.Key+"="+p.Value)
			}
			clienttest.Equal(t, "the proposals", proposals, c.proposals)
			clienttest.Equal(t, "whether it warns", advice.Warnings != nil, c.warning != "")
			clienttest.Contains(t, advice.Warnings.Error(), c.warning)
		})
	}
}
