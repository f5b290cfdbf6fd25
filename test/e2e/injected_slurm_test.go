//go:build e2e && prerelease && linux

package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/lib/fault"
	"github.com/sortie/sortie/internal/run"
)

// striking stands in front of one of Slurm's commands. It names the call by its caller and its first word, and strikes the chosen one once.
const striking = `caller=$(tr '\0' '\n' </proc/$PPID/cmdline | grep -m1 -xE 'run|cancel|lead')
[[ $caller ]] || exec $real "$@"
call="$caller ${real##*/} ${1%%%%[=0-9]*}"
echo "$call" >>$notes
[[ $call == %[1]q ]] && mkdir $notes.struck 2>/dev/null || exec $real "$@"
[[ %[2]q != *after ]] || $real "$@" >/dev/null
[[ %[2]q != crash* ]] || kill -KILL $PPID
echo "${real##*/}: error: Socket timed out on send/recv operation" >&2; exit 1`

// A slurmPass is one go at a scenario on the rig, with at most one fault.
type slurmPass struct {
	*user
	calls func() string
}

// play has a job sign each attempt, and checks what must hold whatever Slurm's commands did.
func (p slurmPass) play(job string, then func(slurmPass)) {
	sign, signed := p.ledger()
	p.job(fmt.Sprintf(job, strings.Replace(sign, "$SORTIE_RUN_ID", "$SORTIE_ATTEMPT.$SORTIE_INDEX", 1)))
	submit := p.try("run", "-d")
	listed := p.list()
	if len(listed) == 0 {
		equal(p.t, "whether a submit that left no run failed", submit.code != 0, true)
		equal(p.t, "jobs in the queue", p.queued(), "")
		return
	}
	if listed[0].State == run.Preparing { // its submit may never arrive
		p.ok("cancel")
	} else {
		then(p)
	}
	p.try("wait")
	v := p.status()
	p.eventually("the queue is empty", func() bool { return p.queued() == "" })
	p.leavesNoProcess(v.ID)
	switch ran := signed(); {
	case !v.State.Final():
		p.t.Fatalf("nothing will end it: %s", p.ok("status"))
	case len(slices.Compact(signed())) != len(ran):
		p.t.Fatalf("%q ran", ran)
	case strings.Contains(v.Message, "never queued") && len(ran) > 0:
		p.t.Fatalf("%q ran, but %s", ran, v.Message)
	case v.State == run.Succeeded:
		p.ok("collect")
		equal(p.t, "its file", p.collected("work/model"), "weights\n")
	}
}

// queued lists the user's jobs that Slurm has yet to end.
func (p slurmPass) queued() string {
	return p.admin("login", "squeue -h -O JobID,StdOut:300 | grep -F "+p.root+"/ || true")
}

func TestInjectedFaultsInSlurmsCommands(t *testing.T) {
	t.Parallel()
	var passes errgroup.Group
	passes.SetLimit(8) // they mostly wait
	seen := map[string]bool{}
	for _, scenario := range []struct {
		job  string
		then func(slurmPass)
	}{
		{`{num_nodes: 2, resources: {cpus: 1}, retries: 1, run: '%s echo weights >model'}`, func(slurmPass) {}},
		{`{resources: {time: 2s}, resume: {max_attempts: 2, grace: 1s}, run: '%s [ $SORTIE_ATTEMPT = 2 ] || sleep 600; echo weights >model'}`, func(slurmPass) {}},
		{`{resume: true, run: '%s echo up; sleep 600'}`, func(p slurmPass) {
			p.eventually("it has left the queue", func() bool { return p.status().State != run.Queued })
			if p.try("cancel").code != 0 {
				p.try("cancel")
			}
		}},
	} {
		play := func(t *testing.T, call string, kind fault.Kind) string {
			p, script := slurmPass{user: newUser(t, "login/slurm")}, fmt.Sprintf(striking, call, kind)
			p.calls = p.wrap(map[string]string{"sbatch": script, "squeue": script, "scancel": script, "scontrol": script, "srun": script})
			p.play(scenario.job, scenario.then)
			return p.calls()
		}
		for call := range strings.Lines(play(t, "", "")) {
			if call = strings.TrimSuffix(call, "\n"); seen[call] {
				continue
			}
			seen[call] = true
			kinds := []fault.Kind{fault.ErrorBefore, fault.CrashBefore, fault.ErrorAfter, fault.CrashAfter}
			if !regexp.MustCompile(`sbatch|srun|scancel|requeue`).MatchString(call) { // the rest only read
				kinds = kinds[:2]
			}
			for _, kind := range kinds {
				passes.Go(func() error {
					t.Run(fmt.Sprint(kind, " ", call), func(t *testing.T) { play(t, call, kind) })
					return nil
				})
			}
		}
	}
	_ = passes.Wait()
	if len(seen) < 4 {
		t.Errorf("the only calls are %v", seen)
	}
}
