package ssh

import (
	"bytes"
	"io"
	"os"
	"testing"

	"github.com/sortie/sortie/test/testenv"
)

func TestWidePipeLosesNothingAndSeesItsReaderLeave(t *testing.T) {
	r, w, err := os.Pipe()
	testenv.Must(t, err)
	defer w.Close()
	frame := bytes.Repeat([]byte("0123456789abcdef"), 8<<10)
	const frames = 24

	failed := make(chan error)
	go func() {
		wide := widened(w)
		for {
			if _, err := wide.Write(frame); err != nil {
				failed <- err
				return
			}
		}
	}()
	got, err := io.ReadAll(io.LimitReader(r, int64(frames*len(frame))))
	testenv.Must(t, err)
	testenv.Equal(t, "it is what was written", bytes.Equal(got, bytes.Repeat(frame, frames)), true)

	testenv.Must(t, r.Close())
	t.Log(<-failed)
}
