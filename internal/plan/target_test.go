package plan

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sortie/sortie/test/testenv"
)

func TestATargetIsStoredFlatAndComesBack(t *testing.T) {
	target := Target{
		Name:    "cedar",
		Kind:    "slurm",
		Traits:  Traits{MayEvict: true, TimeStep: time.Second},
		Setup:   Setup{Modules: []string{"cuda"}},
		Options: Options{}.With(map[string]any{"partition": "gpu", "packed": true}),
	}
	data, err := json.Marshal(target)
	testenv.Must(t, err)
	const want = `{"kind":"slurm","name":"cedar","packed":true,"partition":"gpu","setup":{"modules":["cuda"]},` +
		`"traits":{"may_evict":true,"time_step_ns":1000000000}}`
	if string(data) != want {
		t.Errorf("it is stored as %s", data)
	}

	var again Target
	testenv.Must(t, json.Unmarshal(data, &again))
	if !reflect.DeepEqual(again, target) {
		t.Errorf("it comes back as %+v", again)
	}
}

func TestATargetStoredWithoutTraitsOpens(t *testing.T) {
	var target Target
	testenv.Must(t, json.Unmarshal([]byte(`{"name":"cedar","kind":"slurm","build_in_job":true,"qos":"high"}`), &target))
	want := Target{Name: "cedar", Kind: "slurm", BuildInJob: true, Options: Options{"qos": []byte(`"high"`)}}
	if !reflect.DeepEqual(target, want) {
		t.Errorf("it opens as %+v", target)
	}
}

// A field that targetKeys lacked would also be read as an option.
func TestTargetKeysNameEveryField(t *testing.T) {
	var keys []string
	for _, field := range reflect.VisibleFields(reflect.TypeFor[Target]()) {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if key != "-" {
			keys = append(keys, key)
		}
	}
	if !slices.Equal(keys, targetKeys) {
		t.Errorf("the fields are %q, and targetKeys has %q", keys, targetKeys)
	}
}

func TestOptionsAreNeverChangedInPlace(t *testing.T) {
	before := Options{}.With(map[string]any{"qos": "low", "account": 7})
	after := before.With(map[string]string{"qos": "high"})
	if before.Text("qos") != "low" {
		t.Errorf("the first options became %s", before)
	}

	var decoded struct{ Account, QOS string }
	after.Decode(&decoded)
	if decoded.QOS != "high" || decoded.Account != "" {
		t.Errorf("they decode as %+v", decoded)
	}
}
