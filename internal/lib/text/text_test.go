package text

import (
	"encoding/json"
	"fmt"
	"runtime"
	"slices"
	"testing"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/test/testenv"
)

func TestRawSurvivesJSON(t *testing.T) {
	for _, want := range []Raw{"", "é{", "{", "\xff\x00a"} {
		var got Raw
		data, err := json.Marshal(want)
		testenv.Must(t, err)
		testenv.Must(t, json.Unmarshal(data, &got))
		if got != want {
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
	if _, err := ReadFile("/dev/zero", 1<<20); !problem.Has(err, problem.FileTooLarge) {
		t.Error(err)
	}
}

func TestLastLinesShowWhatATerminalWould(t *testing.T) {
	log := "first\n\x1b[31m10%\r50%\rCUDA error\x1b[0m\r\n\n\x1b]0;title\abell\a\u202e\n"
	if got := fmt.Sprintf("%q", LastLines(log, 2)); got != `["CUDA error" "bell��"]` {
		t.Error(got)
	}
}

func TestQuoteLeavesOnlyPlainWordsBare(t *testing.T) {
	got := Quote("--lr=1e-3", "", "a b", "it's", "$HOME")
	if want := `--lr=1e-3 '' 'a b' 'it'\''s' '$HOME'`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestCountAndSome(t *testing.T) {
	letters := []string{"a", "b", "c"}
	got := []string{Count(1, "file"), Count(0, "file"), Count(2, "process"), Some(letters, 3), Some(letters, 1)}
	want := []string{"1 file", "0 files", "2 processes", "a, b, c", "a and 2 more"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
