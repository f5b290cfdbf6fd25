package store

import (
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/lib/problem"
)

func TestDocumentsCarryTheirVersion(t *testing.T) {
	var doc struct{ A int }
	for want, v := range map[string]any{`{"version":1,"A":0}`: doc, `{"version":1}`: struct{}{}} {
		if data, err := Encode(v); err != nil || string(data) != want+"\n" {
			t.Errorf("got %s, %v; want %s", data, err, want)
		}
	}
	if err := Decode("doc", []byte(`{"version":1,"A":2,"added_later":true}`), &doc); err != nil || doc.A != 2 {
		t.Errorf("a new field gives %v", err)
	}
	if err := Decode("plan.json", []byte(`{"version":3,"A":"changed"}`), &doc); !problem.Has(err, "newer-format") || !strings.Contains(err.Error(), "plan.json") {
		t.Errorf("a newer version gives %v", err)
	}
}
