package rendezvous

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/runner/link"
)

func view(node int, roles ...plan.Role) View {
	s := View{Plan: &plan.Plan{}}
	for _, r := range roles {
		r.Command.Script = "x"
		s.Plan.Roles = append(s.Plan.Roles, r)
	}
	for _, n := range s.Plan.Nodes() {
		member := link.Member{IP: fmt.Sprint("h", n.Number)}
		for i := range Ports(n) {
			member.FrameworkPorts = append(member.FrameworkPorts, i+1)
		}
		s.Members = append(s.Members, member)
	}
	s.Node = s.Plan.Nodes()[node]
	return s
}

func role(name, framework string, nodes, procs int) plan.Role {
	return plan.Role{Name: name, Primary: name == "main", Framework: framework, Nodes: nodes, ProcsPerNode: procs}
}

func equal(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestTFConfig(t *testing.T) {
	alone := view(0, role("main", plan.TensorFlow, 1, 1))
	equal(t, alone.ProcessVariables(0)["TF_CONFIG"], `{"cluster":{"chief":["h0:1"]},"task":{"type":"chief","index":0}}`)

	master := role("main", plan.TensorFlow, 1, 2)
	master.TaskType = "master"
	actor := view(2, master, role("ps", plan.TensorFlow, 1, 1), role("actor", plan.TensorFlow, 1, 2))
	equal(t, actor.ProcessVariables(1)["TF_CONFIG"],
		`{"cluster":{"master":["h0:1"],"ps":["h1:1"],"worker":["h0:2","h2:1","h2:2"]},"task":{"type":"worker","index":2}}`)
}

func TestTorchWorldSpansTheRolesThatUseIt(t *testing.T) {
	s := view(3, role("a", plan.Torch, 1, 1), role("actor", "", 1, 9), role("b", plan.Torch, 2, 2))
	env := s.ProcessVariables(1).Only("RANK", "WORLD_SIZE", "LOCAL_*", "GROUP_*", "ROLE_RANK", "MASTER_*")
	equal(t, strings.Join(env.List(), " "), "GROUP_RANK=2 GROUP_WORLD_SIZE=3 LOCAL_RANK=1 LOCAL_WORLD_SIZE=2 "+
		"MASTER_ADDR=h0 MASTER_PORT=1 RANK=4 ROLE_RANK=3 WORLD_SIZE=5")
}

func TestOnlyRaysFirstNodeIsItsHead(t *testing.T) {
	const common = "--num-cpus=8 --num-gpus=0 --dashboard-agent-listen-port=4 --min-worker-port=0 --max-worker-port=0"
	command := func(node int) string {
		return strings.Join(view(node, role("main", plan.Ray, 2, 1)).RayCommand(8), " ")
	}
	equal(t, command(0), "ray start --block --node-ip-address=h0 "+common+" --head --port=1 "+
		"--temp-dir=/tmp/sortie-ray- --dashboard-host=127.0.0.1 --dashboard-port=2 --ray-client-server-port=3")
	equal(t, command(1), "ray start --block --node-ip-address=h1 "+common+" --address=h0:1")
}

func TestJAXProcessesSplitTheGPUs(t *testing.T) {
	for procs, want := range map[int]string{1: "0,1,2,3", 2: "2,3", 8: "3"} {
		s := view(0, plan.Role{Nodes: 1, ProcsPerNode: procs, Framework: plan.JAX})
		s.GPUs = 4
		if got := s.Defaults().With(s.ProcessVariables(procs - 1))["JAX_LOCAL_DEVICE_IDS"]; got != want {
			t.Errorf("the last of %d gets %s", procs, got)
		}
	}
}

// ranks returns what a node's local-th process finds in some variables, less their prefix, if Slurm gave the node these.
func ranks(v View, slurm string, local int, names ...string) string {
	v.Slurm = shell.Parse(strings.Fields(slurm))
	env := v.Inherit(v.Slurm).With(v.ProcessVariables(local)).Only(names...)
	return strings.ReplaceAll(strings.Join(env.List(), " "), "SLURM_", "")
}

const (
	inBatch    = "SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_LOCALID=0 SLURM_NODEID=0 SLURM_NNODES=1"
	inStep     = "SLURM_JOB_ID=7 SLURM_PROCID=1 SLURM_LOCALID=0 SLURM_NODEID=1 SLURM_NNODES=2 SLURM_NTASKS=2"
	withRoom   = inBatch + " SLURM_NTASKS=8"
	notInSlurm = ""
)

func launching(r plan.Role) plan.Role {
	r.Launch = plan.LaunchOwn
	return r
}

func TestSlurmsRanksAgreeWithTheProcesses(t *testing.T) {
	for name, c := range map[string]struct {
		view  View
		slurm string
		local int
		want  string
	}{
		"torch on two nodes": {view(1, role("main", plan.Torch, 2, 2)), inStep, 1,
			"RANK=3 LOCALID=1 NNODES=2 NODEID=1 NTASKS=4 NTASKS_PER_NODE=2 PROCID=3"},
		"torch on one": {view(0, role("main", plan.Torch, 1, 4)), inBatch, 2,
			"RANK=2 LOCALID=2 NNODES=1 NODEID=0 NTASKS=4 NTASKS_PER_NODE=4 PROCID=2"},
		"one process of torch": {view(0, role("main", plan.Torch, 1, 1)), inBatch, 0,
			"RANK=0 LOCALID=0 NNODES=1 NODEID=0 NTASKS=1 NTASKS_PER_NODE=1 PROCID=0"},
		"no framework": {view(1, role("main", "", 2, 3)), inStep, 1,
			"LOCALID=1 NNODES=2 NODEID=1 NTASKS=6 NTASKS_PER_NODE=3 PROCID=4"},
		"a batch script": {view(0, role("main", "", 1, 1)), inBatch, 0, "LOCALID=0 NNODES=1 NODEID=0 PROCID=0"},
		"its own srun of torchrun": {view(0, launching(role("main", plan.Torch, 1, 1))), withRoom, 0,
			"RANK=0 LOCALID=0 NNODES=1 NODEID=0 NTASKS=8 PROCID=0"},
		"torchrun":             {view(1, launching(role("main", plan.Torch, 2, 1))), inStep, 0, "RANK=1 NNODES=2 NODEID=1"},
		"separate trainings":   {view(1, role("main", plan.NoFramework, 2, 1)), inStep, 0, "NNODES=2 NODEID=1"},
		"one of several roles": {view(1, role("main", "", 1, 1), role("actor", "", 1, 2)), inStep, 1, "NNODES=2 NODEID=1"},
		"another target":       {view(1, role("main", plan.Torch, 2, 2)), notInSlurm, 1, "RANK=3"},
	} {
		t.Run(name, func(t *testing.T) {
			got := ranks(c.view, c.slurm, c.local,
				"RANK", "SLURM_PROCID", "SLURM_LOCALID", "SLURM_NODEID", "SLURM_NNODES", "SLURM_NTASKS*")
			equal(t, got, c.want)
		})
	}
}

func TestUnequalNodesAreCountedAsSlurmWould(t *testing.T) {
	v := view(2, role("a", plan.Torch, 1, 1), role("b", plan.Torch, 2, 4))
	equal(t, ranks(v, inStep, 0, "SLURM_TASKS_PER_NODE", "SLURM_GTIDS"), "GTIDS=5,6,7,8 TASKS_PER_NODE=1,4(x2)")
}

func TestLightningIsToldWhoStartsItsProcesses(t *testing.T) {
	names := []string{"LOCAL_RANK", "NODE_RANK", "MASTER_ADDR", "SLURM_JOB_ID", "SLURM_NTASKS", "TORCHELASTIC_MAX_RESTARTS"}
	own := view(0, launching(role("main", plan.Lightning, 1, 1)))
	equal(t, ranks(own, withRoom, 0, names...), "MASTER_ADDR=h0 NODE_RANK=0 JOB_ID=7")

	started := view(1, role("main", plan.Lightning, 2, 2), role("other", plan.Lightning, 1, 1))
	equal(t, ranks(started, notInSlurm, 1, names...), "LOCAL_RANK=1 MASTER_ADDR=h0 NODE_RANK=1 TORCHELASTIC_MAX_RESTARTS=0")

	started.Plan.Resume = &plan.Resume{}
	equal(t, ranks(started, notInSlurm, 1, names...), "LOCAL_RANK=1 MASTER_ADDR=h0 NODE_RANK=1 JOB_ID=0 NTASKS=4")

	started.Plan.Target.Traits.HasLoginNode = true
	equal(t, ranks(started, inStep, 1, names...), "LOCAL_RANK=1 MASTER_ADDR=h0 NODE_RANK=1 JOB_ID=7 NTASKS=4")
}
