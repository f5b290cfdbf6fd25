package rendezvous

import (
	"fmt"
	"strings"
	"testing"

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
