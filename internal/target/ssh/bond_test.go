package ssh

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"net"
	"testing"

	"github.com/sortie/sortie/test/testenv"
)

func TestBondKeepsOrderWhileLanesComeAndGo(t *testing.T) {
	near, far := newBond(), newBond()
	defer near.close()
	addLane := func(ctx context.Context) {
		a, b := net.Pipe()
		go near.carry(ctx, a)
		go far.carry(context.Background(), b)
	}
	addLane(context.Background())
	go func() { _, _ = io.Copy(far, far) }()

	source := rand.NewChaCha8([32]byte{})
	want, random := make([]byte, 8<<20), rand.New(source)
	_, _ = source.Read(want)
	go func() {
		for rest := want; len(rest) > 0; {
			ctx, leave := context.WithCancel(context.Background())
			for range random.IntN(4) {
				addLane(ctx)
			}
			for range 5 {
				n, _ := near.Write(rest[:min(len(rest), random.IntN(1<<random.IntN(20)))])
				rest = rest[n:]
			}
			leave()
		}
	}()
	got := make([]byte, len(want))
	_, err := io.ReadFull(near, got)
	if testenv.Must(t, err); !bytes.Equal(got, want) {
		t.Error("the echo differs")
	}
}

func TestBondBreaksWithAnyLane(t *testing.T) {
	b := newBond()
	whole, _ := net.Pipe()
	broken, other := net.Pipe()
	go b.carry(t.Context(), whole)
	go b.carry(t.Context(), broken)
	testenv.Must(t, other.Close())
	if _, err := b.Read(make([]byte, 1)); err == nil {
		t.Error("it reads on")
	}
	if _, err := b.Write([]byte("x")); err == nil {
		t.Error("it writes on")
	}
}
