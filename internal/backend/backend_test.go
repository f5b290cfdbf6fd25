package backend

import (
	"encoding/json"
	"errors"
	"reflect"
	"testing"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/test/testenv"
)

func TestConfigIsOneFlatObject(t *testing.T) {
	const stored = `{"host":"login","kind":"slurm","name":"lab","partition":"gpu","root":"/r","ssh_args":["-p","22"]}`
	var c Config
	testenv.Must(t, json.Unmarshal([]byte(stored), &c))
	want := Config{
		Target: plan.Target{Name: "lab", Kind: "slurm", Options: plan.Options{"partition": []byte(`"gpu"`)}},
		Access: Access{Host: "login", SSHArgs: []string{"-p", "22"}, Root: "/r"},
	}
	if !reflect.DeepEqual(c, want) {
		t.Errorf("read %+v, want %+v", c, want)
	}

	written, err := json.Marshal(c)
	testenv.Must(t, err)
	if string(written) != stored {
		t.Errorf("wrote %s, want %s", written, stored)
	}
}

// A plan takes a config's options, and the way to a host must not be stored with a run.
func TestAccessNeverBecomesAnOption(t *testing.T) {
	var c Config
	testenv.Must(t, json.Unmarshal([]byte(`{"kind":"ssh","host":"box","root":"/r"}`), &c))
	if c.Options != nil {
		t.Errorf("the options are %s", c.Options)
	}
	if json.Unmarshal([]byte(`{"kind":1}`), &c) == nil {
		t.Error("a kind that is a number is accepted")
	}
}

func TestFlagName(t *testing.T) {
	if got := (Key{Name: "boot_image"}).FlagName(); got != "boot-image" {
		t.Errorf("boot_image has the flag %s", got)
	}
	if got := (Key{Name: "network_tags", Flag: "network-tag"}).FlagName(); got != "network-tag" {
		t.Errorf("network_tags has the flag %s", got)
	}
}

func TestKindKnowsItsKeysAndPlace(t *testing.T) {
	options := plan.Options{"zone": []byte(`"a"`)}
	kind := Kind{Keys: []Key{{Name: "zone"}}}
	if !kind.HasKey("zone") || kind.HasKey("region") {
		t.Error("want the key zone, and no other")
	}
	if got := kind.PlaceOf(options); got != (Place{}) {
		t.Errorf("a kind with no places gives %v", got)
	}
	kind.Place = func(o plan.Options) Place { return Place{Area: o.Text("zone")} }
	if got := kind.PlaceOf(options); got != (Place{Area: "a"}) {
		t.Errorf("the place is %v", got)
	}
}

func TestOneHostHasNoLimitAndCannotRequeue(t *testing.T) {
	host := OneHost{Native: "7"}
	if native, requeues := host.Job(); native != "7" || requeues != 0 {
		t.Errorf("the job is %s, after %d requeues", native, requeues)
	}
	if end, err := host.End(t.Context()); !end.IsZero() || err != nil {
		t.Errorf("it ends at %v, %v", end, err)
	}
	if err := host.Requeue(t.Context()); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("a requeue gives %v", err)
	}
	if host.Distributed() || host.Verdict(t.Context()) != "" {
		t.Error("it has other machines, or a verdict")
	}
}
