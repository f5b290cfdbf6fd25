package plan

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/lib/text"
)

func TestIDsSortByTime(t *testing.T) {
	for after, want := range map[time.Duration]string{
		-time.Hour:            "00000000",
		31 * time.Millisecond: "0000000z",
		32 * time.Millisecond: "00000010",
	} {
		if id := NewID(epoch.Add(after)); !IsID(id) || id[:timeDigits] != want {
			t.Errorf("after %v the id is %s", after, id)
		}
	}
}

func TestLimitsFollowTheTraits(t *testing.T) {
	limitsOf := func(p Plan) string { return fmt.Sprint(p.TimeLimit(), p.ArrivalLimit(), p.SupplyLimit()) }
	p := Plan{Limits: DefaultLimits, Roles: []Role{{Needs: Needs{Inputs: []Input{{Name: "data"}}}}}}
	if got := limitsOf(p); got != "0s 5m0s 0s" || !p.BuildsAhead() {
		t.Errorf("a host has %s, and builds ahead: %v", got, p.BuildsAhead())
	}

	p.Target.Traits = Traits{DefaultTime: 24 * time.Hour, PlatformStartsNodes: true, MachinePerNode: true}
	if got := limitsOf(p); got != "24h0m0s 35m0s 2h0m0s" || p.BuildsAhead() {
		t.Errorf("a cloud has %s, and builds ahead: %v", got, p.BuildsAhead())
	}

	p.Time = time.Hour
	p.Limits.Queue = time.Minute
	if got := limitsOf(p); got != "1h0m0s 6m0s 2h0m0s" {
		t.Errorf("a job with its own limits has %s", got)
	}
}

func TestRetriesAddToTheAttempts(t *testing.T) {
	p := Plan{Retries: 2}
	if got := p.MostAttempts(); got != 3 {
		t.Errorf("two retries give %d attempts", got)
	}
	p.Resume = &Resume{MaxAttempts: 4}
	if got := p.MostAttempts(); got != 6 {
		t.Errorf("with resume they give %d attempts", got)
	}
}

func TestTPUShapes(t *testing.T) {
	for resources, want := range map[Resources]string{
		{}:                          " 1 0",
		{TPU: "v2-8"}:               "v2 1 4",
		{TPU: "v4-32"}:              "v4 4 4",
		{TPU: "v5litepod-8"}:        "v5litepod 1 8",
		{TPU: "v6e-16"}:             "v6e 4 4",
		{TPU: "v6e-8", TPUHosts: 2}: "v6e 2 4",
	} {
		generation, hosts, chips := resources.TPUShape()
		if got := fmt.Sprintf("%s %d %d", generation, hosts, chips); got != want {
			t.Errorf("%+v gives %q, want %q", resources, got, want)
		}
	}
}

func TestRaysDriverRunsOnTheHeadAlone(t *testing.T) {
	p := Plan{Roles: []Role{{
		Name:         "head",
		Primary:      true,
		Framework:    Ray,
		Nodes:        2,
		ProcsPerNode: 1,
		Command:      Command{Script: "drive"},
		Services:     []Service{{Name: "board"}},
	}}}
	if got := fmt.Sprint(p.Processes()); got != "[head/0 board/0 ray/0 ray/1]" {
		t.Errorf("the processes are %s", got)
	}
	if nodes := p.Nodes(); nodes[0].Procs() != 1 || nodes[1].Procs() != 0 {
		t.Errorf("the nodes have %d and %d processes", nodes[0].Procs(), nodes[1].Procs())
	}
}

func TestSetupRepeatsOnlyInASharedFolder(t *testing.T) {
	p := Plan{Roles: []Role{
		{Nodes: 2, Setup: Setup{Steps: []text.Raw{"make"}}},
		{Nodes: 1, Setup: Setup{Steps: []text.Raw{"other"}}},
	}}
	for workspace, want := range map[string][]bool{Shared: {false, true, false}, PerNode: {false, false, false}} {
		p.Workspace = workspace
		var got []bool
		for _, node := range p.Nodes() {
			got = append(got, p.RepeatsSetup(node))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s gives %v", workspace, got)
		}
	}
}

func TestOnlyBracedNamesExpand(t *testing.T) {
	env := Env{Value: "$A ${B} $${C}"}
	got := env.Expand(
		func(literal string) string { return literal },
		func(name string) string { return "<" + name + ">" })
	if got != "$A <B> ${C}" {
		t.Errorf("it expands to %q", got)
	}
	if value, isLiteral := Literal("A", "${B}$$").LiteralValue(); value != "${B}$$" || !isLiteral {
		t.Errorf("a literal comes back as %q, %v", value, isLiteral)
	}
}
