package text

import (
	"encoding/json"
	"fmt"
	"testing"
)

func TestRawSurvivesJSON(t *testing.T) {
	for _, want := range []Raw{"", "é{", "{", "\xff\x00a"} {
		var got Raw
		if data, err := json.Marshal(want); err != nil || json.Unmarshal(data, &got) != nil || got != want {
			t.Errorf("%q comes back as %q", want, got)
		}
	}
}

func TestLastLinesShowWhatATerminalWould(t *testing.T) {
	log := "first\n\x1b[31m10%\r50%\rCUDA error\x1b[0m\r\n\n\x1b]0;title\abell\a\u202e\n"
	if got := fmt.Sprintf("%q", LastLines(log, 2)); got != `["CUDA error" "bell��"]` {
		t.Error(got)
	}
}
