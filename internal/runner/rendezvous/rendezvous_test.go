package rendezvous

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/runner/link"
)

func seat(node int, roles ...plan.Role) Seat {
	s := Seat{Plan: &plan.Plan{}}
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

func TestTFConfig(t *testing.T) {
	role := func(name, taskType string, procs int) plan.Role {
		return plan.Role{Name: name, Primary: name == "main", TaskType: taskType, Nodes: 1, ProcsPerNode: procs, Framework: plan.TensorFlow}
	}
	for want, got := range map[string]string{
		`{"cluster":{"chief":["h0:1"]},"task":{"type":"chief","index":0}}`: seat(0, role("main", "", 1)).ProcessVariables(0)["TF_CONFIG"],
		`{"cluster":{"master":["h0:1"],"ps":["h1:1"],"worker":["h0:2","h2:1","h2:2"]},"task":{"type":"worker","index":2}}`: seat(
			2, role("main", "master", 2), role("ps", "", 1), role("actor", "", 2)).ProcessVariables(1)["TF_CONFIG"],
	} {
		if got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestTorchWorldSpansTheRolesThatUseIt(t *testing.T) {
	env := seat(3, plan.Role{Name: "a", Nodes: 1, ProcsPerNode: 1, Framework: plan.Torch}, plan.Role{Name: "actor", Nodes: 1, ProcsPerNode: 9},
		plan.Role{Name: "b", Nodes: 2, ProcsPerNode: 2, Framework: plan.Torch}).ProcessVariables(1)
	got := strings.Join(env.Only("RANK", "WORLD_SIZE", "LOCAL_*", "GROUP_*", "ROLE_RANK", "MASTER_*").List(), " ")
	if got != "GROUP_RANK=2 GROUP_WORLD_SIZE=3 LOCAL_RANK=1 LOCAL_WORLD_SIZE=2 MASTER_ADDR=h0 MASTER_PORT=1 RANK=4 ROLE_RANK=3 WORLD_SIZE=5" {
		t.Error(got)
	}
}

func TestJAXProcessesSplitTheGPUs(t *testing.T) {
	for procs, want := range map[int]string{1: "0,1,2,3", 2: "2,3", 8: "3"} {
		s := seat(0, plan.Role{Nodes: 1, ProcsPerNode: procs, Framework: plan.JAX})
		s.GPUs = 4
		if got := s.Defaults().With(s.ProcessVariables(procs - 1))["JAX_LOCAL_DEVICE_IDS"]; got != want {
			t.Errorf("the last of %d gets %s", procs, got)
		}
	}
}
