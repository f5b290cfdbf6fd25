//go:build e2e && linux

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/test/testenv"
)

func hostsOf(v run.View) (hosts []string) {
	for _, role := range v.Roles {
		hosts = append(hosts, role.Hosts...)
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}

func sortedLines(s string) string {
	return strings.Join(slices.Sorted(strings.Lines(s)), "")
}

func TestRolesSeeTheSameVariablesEverywhere(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		u.job(`
envs: {WHO: anyone}
workspace: per-node
run: |
  echo $WHO $SORTIE_ROLE $SORTIE_INDEX/$SORTIE_COUNT node $SORTIE_NODE_RANK/$SORTIE_NUM_NODES $(wc -l <<<"$SORTIE_NODE_IPS") $SORTIE_DATA_FEED_COUNT
  echo $SORTIE_LEARNER_ADDR $SORTIE_DATA_FEED_ADDR > "$SORTIE_OUTPUT/$SORTIE_ROLE$SORTIE_INDEX"
  echo $SORTIE_NODE_RANK > rank
roles:
  learner: {envs: {WHO: me}}
  data-feed: {num_nodes: 2, procs_per_node: 2}
`)
		equal(t, "the output", sortedLines(u.ok("run").out()), `data-feed/0 anyone data-feed 0/4 node 0/2 2 4
data-feed/1 anyone data-feed 1/4 node 0/2 2 4
data-feed/2 anyone data-feed 2/4 node 1/2 2 4
data-feed/3 anyone data-feed 3/4 node 1/2 2 4
learner/0   me learner 0/1 node 0/1 1 4
`)
		equal(t, "the addresses", u.collected("outputs/data-feed3"), u.collected("outputs/learner0"))
		equal(t, "the last node's file", u.collected("work.2/rank"), "1\n")
		u.ok("logs", "--role", "data-feed", "--index", "2", "--attempt", "1").prints("data-feed/2 anyone data-feed 2/4 node 1/2 2 4\n")
		u.try("logs", "--role", "actor").exits(1).says("data-feed/0 to data-feed/3")
		u.ok("status").says("ROLE", "data-feed  2      4")
	})
}

const learnerAndActors = `
roles:
  actor: {num_nodes: 2, procs_per_node: 2, resources: {cpus: 2}, run: 'echo "sees [$CUDA_VISIBLE_DEVICES]"; exec sleep 600'}
  learner: {primary: true, resources: {accelerators: 1, memory: 3GB}, run: 'echo "sees ${#CUDA_VISIBLE_DEVICES} GPU"; %s'}
`

func TestLearnerWithAGPUAndActorsWithout(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, kind, layout string
		hosts              int
	}{{"local", "local", "auto", 1}, {"heterogeneous", "slurm", "auto", 3}, {"packed", "slurm", "packed", 1}} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			u := newUser(t, c.kind)
			if c.kind == "local" {
				u.withGPUs()
			}
			wait, finish := u.gate("finish")
			u.job(fmt.Sprintf(learnerAndActors, wait) + "layout: " + c.layout)
			id := u.submit()
			u.awaitLog("sees []", 4)
			u.awaitLog("learner/0 sees 1 GPU", 1)
			equal(t, "hosts", len(hostsOf(u.status())), c.hosts)
			jobs := func() string { return u.admin("login", "squeue -h -o %i -n "+u.status().Name+"."+id) }
			if c.kind == "slurm" {
				equal(t, "whether it is heterogeneous", strings.Contains(jobs(), u.status().NativeID+"+1"), c.layout == "auto")
			}

			finish()
			u.ok("wait")
			actors := u.ended("succeeded exited").Roles[1]
			equal(t, "stopped and failed actors", [2]int{actors.Stopped, actors.Failed}, [2]int{4, 0})
			u.leavesNoProcess(id)
			u.eventually("its nodes are free", func() bool { return c.kind != "slurm" || jobs() == "" })
		})
	}
}

func TestRunsDoNotShareGPUs(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local")
	u.withGPUs()
	var ids []string
	for _, want := range []string{"gpus 0\n", "gpus 1\n"} {
		ids = append(ids, u.submit("--gpus", "a100", "--", "echo gpus $CUDA_VISIBLE_DEVICES; sleep 600"))
		u.awaitLog(want, 1)
	}
	u.ok("run", "--", "echo ${CUDA_VISIBLE_DEVICES-all}").prints("all\n")
	u.submit("--gpus", "1", "--", "true")
	u.ok("cancel")
	u.ended("cancelled cancelled")

	greedy := u.start("run", "--gpus", "3", "--", "echo $CUDA_VISIBLE_DEVICES").awaits("other sortie runs hold")
	u.ok("cancel", ids[0])
	u.kill(ids[1], syscall.SIGKILL, "runner lead") // a lease ends however its run does
	greedy.wait().exits(0).prints("0,1\n").says("will share them")
}

func TestLaptopWithoutGPUsWarnsAndRuns(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local")
	u.env = append(u.env, "CUDA_VISIBLE_DEVICES=")
	u.ok("run", "--gpus", "2", "--", "echo", "ran").prints("ran\n").says("it will run without")
}

const manyActors = `
roles:
  learner:
    primary: true
    run:
      - python3
      - -c
      - |
        import os, socket
        host, port = os.environ["SORTIE_LEARNER_ADDR"].split(":")
        server = socket.create_server((host, int(port)), backlog=1000)
        met = {int(server.accept()[0].makefile().read()) for _ in range(int(os.environ["SORTIE_ACTOR_COUNT"]))}
        print("met", len(met), flush=True)
        os.system(%q)
  actor:
    num_nodes: 32
    procs_per_node: 20
    run: until { echo $SORTIE_INDEX >/dev/tcp/${SORTIE_LEARNER_ADDR/:/\/}; } 2>/dev/null; do sleep 1; done; echo hello; exec sleep 600
`

func TestHundredsOfProcesses(t *testing.T) {
	u := newUser(t, "local")
	testenv.Program(t, "python3")
	wait, finish := u.gate("finish")
	u.job(fmt.Sprintf(manyActors, wait))
	follower := u.start("run").awaits("learner/0 met 640\n")
	u.awaitLog(" hello\n", 640)
	finish()
	equal(t, "whole lines", strings.Count(follower.wait().exits(0).out(), " hello\n"), 640)
	v := u.status()
	equal(t, "stopped actors", v.Roles[1].Stopped, 640)
	u.leavesNoProcess(v.ID)
}

func TestFirstFailureIsTheCause(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		report, awaitAll := u.rollCall(5)
		u.job(fmt.Sprintf(`
roles:
  learner: {primary: true, run: "trap 'echo connection reset; exit 1' TERM; %[1]s; sleep 600 & wait"}
  actor: {num_nodes: 2, procs_per_node: 2, run: "%[1]s; [ $SORTIE_INDEX = 3 ] || exec sleep 600; %[2]s; echo bad flag; exit 42"}
`, report, awaitAll))
		u.try("run").exits(42).says("actor/3 on ", "4 other processes stopped as a consequence", "last lines of actor/3")
		v := u.ended("failed exited")
		equal(t, "last lines", fmt.Sprint(v.LastLines), "[bad flag]")
		equal(t, "failed and stopped", [4]int{v.Roles[0].Failed, v.Roles[0].Stopped, v.Roles[1].Failed, v.Roles[1].Stopped}, [4]int{0, 1, 1, 3})
	})
}

func TestRestartsAreBounded(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local")
	u.job("{on_failure: restart, max_restarts: 2, run: echo try; exit 5}")
	u.try("run").exits(5).prints("try\ntry\ntry\n").says("after 2 restarts")
}

func TestServices(t *testing.T) {
	everywhere(t, func(_ *testing.T, u *user) {
		u.job(`
services:
  viewer: {run: sleep 1; exec python3 -m http.server 8083 --bind 127.0.0.1, port: 8083}
  broken: {run: exit 3, port: 8082}
run: python3 -c "import urllib.request as r; print(r.urlopen('http://$SORTIE_VIEWER_ADDR/sortie.yaml').status)"
`)
		u.ok("run").says("main/0   200\n", "the service broken exited with 3")
		u.ok("logs", "--role", "viewer").says("GET /sortie.yaml")
		u.leavesNoProcess(u.status().ID)
	}, "ssh", "slurm") // each on a host of the rig, where no other test takes these ports
}

func TestTwoRunsOnOneHostGetDifferentPorts(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local")
	u.job("{framework: tensorflow, procs_per_node: 150, run: '[ $SORTIE_INDEX != 0 ] || { echo $TF_CONFIG; sleep 600; }'}")
	ports := map[string]bool{}
	for range 2 {
		u.submit()
		u.awaitLog("}}\n", 1)
		for _, rest := range strings.Split(u.ok("logs").out(), "127.0.0.1:")[1:] {
			ports[rest[:5]] = true
		}
	}
	equal(t, "distinct ports", len(ports), 300)
}

func TestNodeThatNeverArrivesIsNamed(t *testing.T) {
	t.Parallel()
	u := newUserOf(t, ownRig(t), "slurm")
	// The second node can talk to Slurm, and not to the leader.
	u.admin("c2", `nft 'add table t; add chain t out { type filter hook output priority 0; }; add rule t out meta skuid alice drop'`)
	u.job("{num_nodes: 2, limits: {arrival: 8s}, run: echo never}")
	u.try("run", "--partition", "long").exits(125).prints("").says("node 1 of main never arrived")
	u.ended("failed node-lost")
}

func TestRolesThatCannotRunAreRefused(t *testing.T) {
	t.Parallel()
	u := newUser(t, "slurm")
	u.job(`
resume: {signal: USR1, grace: 2h}
resources: {time: 1h}
roles:
  a-b: {primary: true, run: "true"}
  A_b: {primary: true, num_nodes: 0}
`)
	u.finds(nil, "error bad-roles both a-b and A_b are primary", "error no-command A_b has no command", "error bad-value sortie.yaml:6: roles.A_b.num_nodes",
		"error bad-roles SORTIE_A_B_ADDR", "error bad-value resume.grace")
	u.job("{run: 'true', roles: {a: {resources: {cpus: 64}}, b: {}}}")
	u.finds(nil, "error slurm-request-invalid 1 node of 64 CPUs cannot be had")
	u.job("{run: 'true', roles: {a: {resources: {accelerators: 1}}, b: {num_nodes: 3}}}")
	u.finds(nil, "error slurm-request-invalid needs 4 nodes")
}
