package client

import (
	"reflect"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/project/jobfile"
)

func planOf(roles ...plan.Role) *plan.Plan {
	return &plan.Plan{Name: "dev", Target: plan.Target{Traits: plan.Traits{MayEvict: true}}, Roles: roles}
}

func roleOf(nodes int, resources plan.Resources) plan.Role {
	return plan.Role{Nodes: nodes, Resources: resources}
}

func TestGuestMustFitItsHold(t *testing.T) {
	held := plan.Resources{CPUs: 4, Memory: 8 * units.GB, GPUs: 1, GPUType: "A100"}
	hold := planOf(roleOf(2, held))
	unsaid := planOf(roleOf(1, plan.Resources{}))
	mixed := planOf(roleOf(2, held), roleOf(1, plan.Resources{}))

	for _, test := range []struct {
		hold  *plan.Plan
		nodes int
		asked plan.Resources
		want  string
	}{
		{hold, 2, held, ""},
		{hold, 1, plan.Resources{CPUs: 1}, ""},
		{hold, 3, held, "error: the run asks for 3 nodes, and the hold dev has 2 nodes"},
		{hold, 2, plan.Resources{GPUs: 2}, "error: the run asks for 2 GPUs on a node, and the hold dev has 1 GPU"},
		{hold, 1, plan.Resources{GPUs: 1, GPUType: "H100"}, "error: the run asks for H100, and the hold dev has A100"},
		{hold, 1, plan.Resources{CPUs: 5}, "error: the run asks for 5 CPUs, and the hold dev has 4 CPUs"},
		{hold, 1, plan.Resources{Memory: 9 * units.GB}, "error: the run asks for 9 GB of memory, and the hold dev has 8 GB"},
		{unsaid, 1, plan.Resources{CPUs: 2},
			"warning: the run asks for 2 CPUs, and the hold dev has what the site gives by default"},
		{mixed, 1, held, ""},
		{mixed, 2, held, "error: the run's 2 nodes would leave a role of the hold dev empty"},
	} {
		var got []string
		for _, p := range fitIntoHold(planOf(roleOf(test.nodes, test.asked)), test.hold) {
			got = append(got, string(p.Severity)+": "+p.Message)
		}
		if strings.Join(got, "\n") != test.want {
			t.Errorf("got %q, want %q", got, test.want)
		}
	}
}

func TestGuestHasWhatItsHoldHasUnlessItSays(t *testing.T) {
	guest := planOf(roleOf(1, plan.Resources{CPUs: 2}))
	if problems := fitIntoHold(guest, planOf(roleOf(1, plan.Resources{CPUs: 4, Memory: units.GB, GPUs: 2}))); problems != nil {
		t.Fatal(problems)
	}
	if got := guest.Roles[0].Resources; got != (plan.Resources{CPUs: 2, Memory: units.GB, GPUs: 2}) {
		t.Errorf("it has %+v", got)
	}
}

func TestHoldsFlagsAreItsGuestsDefaults(t *testing.T) {
	kept := keptFlags(jobfile.Flags{
		Name: "dev", Time: "4h", GPUs: "2", Image: "old", Envs: []string{"MODE=a$b", "SEED=1", "HF_TOKEN=hush"},
		Inputs: []string{"data=run:prep/data"},
	})
	role := plan.Role{Setup: plan.Setup{Envs: []plan.Env{plan.Literal("MODE", "a$b"), plan.Literal("SEED", "1")}}}
	hold := &Hold{plan: &plan.Plan{Hold: &plan.Hold{Flags: kept}, Roles: []plan.Role{role}}}

	got := hold.withDefaults(jobfile.Flags{Image: "new", Envs: []string{"SEED=2"}})
	want := jobfile.Flags{
		GPUs: "2", Image: "new", Envs: []string{"MODE=a$b", "HF_TOKEN", "SEED=2"}, Inputs: []string{"data=run:prep/data"},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}
