package text

import (
	"encoding/json"
	"fmt"
	"runtime"
	"testing"

	"github.com/sortie/sortie/internal/lib/problem"
)

func TestRawSurvivesJSON(t *testing.T) {
	for _, want := range []Raw{"", "é{", "{", "\xff\x00a"} {
		var got Raw
		if data, err := json.Marshal(want); err != nil || json.Unmarshal(data, &got) != nil || got != want {
			t.Errorf("%q comes back as %q", want, got)
		}
	}
}

func TestOnlyAByteOrderMarkChangesTheEncoding(t *testing.T) {
	for saved, want := range map[string]string{
		"": "", "a": "a", "\xef\xbb\xbfé\r\n": "é\n", "\xff\xfe\xe9\x00": "é", "\xfe\xff\x00\xe9": "é",
		"a\x00b\x00": "a\x00b\x00", "caf\xe9": "caf\xe9", "\xef\xbb\xbfcaf\xe9": "caf\xe9",
	} {
		if got := Decode([]byte(saved)); got != want {
			t.Errorf("%q gives %q, want %q", saved, got, want)
		}
	}
}

func TestEndlessFileIsRefused(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no endless file")
	}
	if _, err := ReadFile("/dev/zero", 1<<20); !problem.Has(err, "file-too-large") {
		t.Error(err)
	}
}

func TestLastLinesShowWhatATerminalWould(t *testing.T) {
	log := "first\n\x1b[31m10%\r50%\rCUDA error\x1b[0m\r\n\n\x1b]0;title\abell\a\u202e\n"
	if got := fmt.Sprintf("%q", LastLines(log, 2)); got != `["CUDA error" "bell��"]` {
		t.Error(got)
	}
}
