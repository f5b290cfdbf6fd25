//go:build unix

package attach

import (
	"errors"
	"io"
	"testing"
	"time"

	"github.com/sortie/sortie/test/testenv"
)

func TestInputOutlastsABrokenConnectionAndEndsWithTheClients(t *testing.T) {
	input, err := NewInput(time.Hour)
	testenv.Must(t, err)
	endpoint := serve(t.Context(), t, Server{Input: input})
	pieces := make(chan []byte, 1)

	first := connect(t, endpoint)
	broken := make(chan error)
	go func() { broken <- first.SendInput(pieces) }()
	pieces <- []byte("next\n")
	line := make([]byte, len("next\n"))
	_, err = io.ReadFull(input.File, line)
	testenv.Must(t, errors.Join(err, first.Close()))
	if err := <-broken; !errors.Is(err, ErrHungUp) {
		t.Errorf("the first client ends with %v", err)
	}

	pieces <- []byte("continue\n")
	close(pieces)
	testenv.Must(t, connect(t, endpoint).SendInput(pieces))
	rest, err := io.ReadAll(input.File)
	if got := string(line) + string(rest); got != "next\ncontinue\n" || err != nil {
		t.Errorf("the process reads %q, %v", got, err)
	}
}

func TestInputEndsIfNoClientComes(t *testing.T) {
	input, err := NewInput(time.Nanosecond)
	testenv.Must(t, err)
	if got, err := io.ReadAll(input.File); len(got) != 0 || err != nil {
		t.Errorf("the process reads %q, %v", got, err)
	}
}
