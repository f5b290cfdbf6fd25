package trace

import (
	"io"
	"strings"
	"testing"
)

// relayInPieces writes output through a relay a few bytes at a time, and returns what it passes on.
func relayInPieces(t *testing.T, output string, size int) string {
	t.Helper()
	var rest strings.Builder
	relay := NewRelay(&rest, "host", "login")
	for output != "" {
		n := min(size, len(output))
		if _, err := io.WriteString(relay, output[:n]); err != nil {
			t.Fatal(err)
		}
		output = output[n:]
	}
	if err := relay.Flush(); err != nil {
		t.Fatal(err)
	}
	return rest.String()
}

const farLine = `time=2001-01-01T00:00:00.000Z level=DEBUG msg=scheduler side=runner call=squeue ` +
	`args="--noheader --Format=\"a b\"" key='x exit=0 took=3ms` + "\n"

func TestRelayPartsTheLogFromOtherOutput(t *testing.T) {
	defer Disable()
	for _, size := range []int{1, 7, 1000} {
		var log strings.Builder
		Enable(&log)
		rest := relayInPieces(t, "Welcome\nno newline"+farLine+"Connection closed", size)

		if rest != "Welcome\nno newlineConnection closed" {
			t.Errorf("in pieces of %d it passes on %q", size, rest)
		}
		const want = `level=DEBUG msg=scheduler host=login side=runner call=squeue ` +
			`args="--noheader --Format=\"a b\"" key='x exit=0 took=3ms` + "\n"
		if _, got, _ := strings.Cut(log.String(), " "); got != want {
			t.Errorf("in pieces of %d it logs %q", size, got)
		}
	}
}

func TestRelayDropsTheLogWhileThisOneIsOff(t *testing.T) {
	Disable()
	if rest := relayInPieces(t, farLine+"failed\n", 1000); rest != "failed\n" {
		t.Errorf("it passes on %q", rest)
	}
}

func TestRelayQuotesControlCharacters(t *testing.T) {
	var log strings.Builder
	Enable(&log)
	defer Disable()

	relayInPieces(t, "time=1 level=DEBUG msg=store key=\x1b[2J\n", 1000)
	if !strings.HasSuffix(log.String(), `key="\x1b[2J"`+"\n") {
		t.Errorf("it logs %q", log.String())
	}
}

func TestRelayDoesNotHoldAnEndlessLine(t *testing.T) {
	var rest strings.Builder
	if _, err := NewRelay(&rest).Write(make([]byte, maxLine)); err != nil || rest.Len() != maxLine {
		t.Errorf("it passes on %d bytes, with the error %v", rest.Len(), err)
	}
}
