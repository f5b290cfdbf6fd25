package snapshot

import (
	"encoding/hex"
	"math/rand/v2"
	"testing"
)

func TestTextWithoutRepeatsIsCompressed(t *testing.T) {
	noise := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	digits := hex.AppendEncode(nil, noise)

	if size := len(newEncoder().EncodeAll(digits, nil)); size > len(digits)*55/100 {
		t.Errorf("%d hexadecimal digits take %d bytes", len(digits), size)
	}
}
