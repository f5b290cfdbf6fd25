//go:build e2e && linux

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/test/testenv"
)

type checkResult struct {
	Problems problem.List
	Request  string
}

// finds runs check, and wants a problem for each "severity id text", with the text in its message or its fix.
func (u *user) finds(args []string, wanted ...string) checkResult {
	u.t.Helper()
	s := u.try(append([]string{"check", "--json"}, args...)...)
	result := decode[checkResult](s)
	for _, want := range wanted {
		part := strings.SplitN(want, " ", 3)
		if !slices.ContainsFunc(result.Problems, func(p problem.Problem) bool {
			return string(p.Severity) == part[0] && p.ID == part[1] && strings.Contains(p.Message+"\n"+p.Fix, part[2]) && p.Fix != ""
		}) {
			u.t.Errorf("want %q, but %s", want, s)
		}
	}
	if result.Problems.Err() != nil {
		s.exits(1)
	} else {
		s.exits(0)
	}
	return result
}

func TestAllProblemsAreReportedTogether(t *testing.T) {
	t.Parallel()
	u := newUser(t, "slurm", "--root", "/opt/not-mine")
	u.write(map[string]string{".gitignore": "*.gen.sh\n", "a.gen.sh": "true", "dos.sh": "#!/bin/sh\r\ntrue\r\n", "sortie.yaml": `
envs: {DATASET: null}
environment: {modules: [dmeo, demo, cuda/99]}
resources: {accelerators: H100:2, time: 2h}
run: |
  python3 missing.py --actors=$ACTORS
  sh a.gen.sh
  ./dos.sh
`})
	testenv.Must(t, os.Symlink("/data/artifacts", filepath.Join(u.dir, "artifacts")))
	result := u.finds(nil,
		"error missing-env --env DATASET=",
		"error permission-denied /opt/not-mine",
		"error slurm-request-invalid offers fake (in short)",
		"error slurm-request-invalid use --partition long",
		"error unknown-module module dmeo", "error unknown-module module cuda/99", "error unknown-module demo; `module spider cuda`",
		"error file-not-found has no missing.py",
		"warning file-not-found .gitignore:1 (*.gen.sh)",
		"error crlf-script dos.sh",
		"warning link-leaves-project artifacts -> /data/artifacts",
		"warning undefined-variable $ACTORS",
		"warning empty-flag --actors=",
		"warning low-memory 1000 MB")
	if !strings.Contains(result.Request, "#SBATCH --time=02:00:00\n") {
		t.Errorf("the request is %q", result.Request)
	}
	u.try("run").exits(125).says("nothing was submitted")
	u.try("run", "--dry-run").exits(1)
	equal(t, "runs", len(u.list()), 0)
}

func TestClusterSaysWhatItOffers(t *testing.T) {
	t.Parallel()
	u := newUser(t, "slurm")
	u.job("run: 'true'")
	u.finds([]string{"--partition", "gpu", "--time", "8d"}, "error slurm-request-invalid short (up to 1h), long (up to 7d)", "error slurm-request-invalid 8d is over")
	u.finds([]string{"--partition", "long", "--gpus", "1"}, "error slurm-request-invalid use --partition short")
	u.finds([]string{"--mem", "1TB"}, "error slurm-request-invalid 8 CPUs, 15.6 GB")
	u.finds([]string{"--num-nodes", "4"}, "error slurm-request-invalid 4 nodes")
	defer func() {
		u.addTarget("there", "--root", u.root+`\x`)
		u.finds(nil, "error slurm-request-invalid backslash")
	}()
	u.ok("check").says("by the site's default, 1 CPU, 1000 MB, a limit of 10m")
	u.ok("check", "--gpus", "FAKE:2", "--mem", "1 gb").says("--gres=gpu:fake:2\n", "--mem=1024M\n")
}

func TestAccountsAreListed(t *testing.T) {
	t.Parallel()
	u := newUserOf(t, ownRig(t, "RIG_ACCOUNTING=1", "RIG_SLURM_CONF=AccountingStorageEnforce=associations\nMinJobAge=2"), "slurm")
	u.admin("login", "sacctmgr -i add account def-lab; sacctmgr -i add user alice account=def-lab")
	u.eventually("the account works", func() bool { return u.try("check", "--account", "def-lab", "--", "true").code == 0 })
	u.finds([]string{"--account", "other", "--", "true"}, "error slurm-request-invalid your accounts are def-lab")

	// A job that was cancelled in the queue leaves no log, so once squeue forgets it only sacct knows.
	u.addTarget("there", "--sbatch-option=--hold")
	id := u.submit("--", "true")
	native := u.status().NativeID
	u.admin("login", "scancel "+native)
	u.eventually("Slurm has forgotten it", func() bool { return !strings.Contains(u.admin("login", "squeue -h -t all -o %j"), id) })
	u.ended("cancelled cancelled")
}

func TestUnreachableHostStillGivesTheRest(t *testing.T) {
	t.Parallel()
	u := newUser(t, "slurm")
	u.link.down.Store(true)
	result := u.finds([]string{"--cpus", "4", "--", "python", "missing.py"}, "error host-unreachable cannot reach login", "error file-not-found missing.py")
	if !strings.Contains(result.Request, "--cpus-per-task=4") {
		t.Errorf("the request is %q", result.Request)
	}
}

func TestFullRoot(t *testing.T) {
	t.Parallel()
	u := newUserOf(t, ownRig(t), "ssh", "--root", "/home/alice/small")
	u.admin("login", "mkdir /home/alice/small; mount -t tmpfs -o size=3m,uid=4242 small /home/alice/small")
	u.ok("run", "--", "true") // the runner, which does not fit, goes elsewhere
	u.write(map[string]string{"big": strings.Repeat("x", 5<<20)})
	u.finds([]string{"--", "true"}, "error disk-full out of space")
	u.admin("login", "cat /dev/zero >/home/alice/small/fill || true")
	u.finds([]string{"--", "true"}, "error disk-full no space left")
}

func TestBrokenTargetSetupIsCaught(t *testing.T) {
	everywhere(t, func(_ *testing.T, u *user) {
		u.addTarget("there", "--setup", "source /no/venv/bin/activate")
		u.finds([]string{"--", "true"}, "error setup-failed /no/venv/bin/activate")
	}, hostKinds...)
}

func TestModulesAreLoaded(t *testing.T) {
	everywhere(t, func(_ *testing.T, u *user) {
		u.job("environment: {modules: [demo]}\nrun: echo $DEMO_LOADED; module is-loaded demo")
		u.ok("run").prints("1\n")
	}, "ssh", "slurm")
}
