package workspace_test

import (
	"slices"
	"testing"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store/mirror"
	"github.com/sortie/sortie/internal/store/workspace"
)

func TestAnInputTakesItsPathAndWhatItsLinksLeadTo(t *testing.T) {
	shown := mirror.Listing{Entries: []mirror.Entry{
		{Path: "outputs/score"},
		{Path: "work/out", IsDir: true},
		{Path: "work/out/latest", Link: "step2"},
		{Path: "work/out/step1/model"},
		{Path: "work/out/step2/model"},
		{Path: "work/output.log"},
	}}
	for path, want := range map[text.Raw][]text.Raw{
		"outputs":          {"outputs/score"},
		"out/step1":        {"work/out", "work/out/step1/model"},
		"out/latest/model": {"work/out", "work/out/latest", "work/out/step2/model"},
		"":                 {"work/out", "work/out/latest", "work/out/step1/model", "work/out/step2/model", "work/output.log"},
	} {
		data := plan.Data{Run: "train", Path: path}
		var got []text.Raw
		for _, e := range workspace.OfInputs([]plan.Input{{Data: data}}, shown).Entries {
			got = append(got, e.Path)
		}
		if !slices.Equal(got, want) || !workspace.HasSource(shown, data) {
			t.Errorf("%q takes %q, want %q", path, got, want)
		}
	}
	if workspace.HasSource(shown, plan.Data{Path: "out/step"}) {
		t.Error("the start of a name passes for a folder")
	}
}
