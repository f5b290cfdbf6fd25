// Package attach is the way into a running node: shells beside its processes, its
// ports, and their windows. It speaks the SSH protocol with a key of its own, so
// it needs no sshd on the node and lets in nobody who cannot read the run's folder.
package attach

import (
	"crypto/ed25519"
	"crypto/sha256"
	"io"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/sortie/sortie/internal/plan"
)

// A Sign says where a door is, and holds its key. It is stored where only the run's user can read it.
type Sign struct {
	Addresses []string `json:"addresses"`
	Key       string   `json:"key"`
}

// signer derives the key pair of one end. Each end thereby knows the other's.
func (s Sign) signer(end string) ssh.Signer {
	seed := sha256.Sum256([]byte(end + "\x00" + s.Key))
	signer, _ := ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(seed[:])) // the type is one that it knows
	return signer
}

// The names on the wire. A later client meets the doors of earlier runs, so they stay.
const (
	nodeEnd, visitorEnd = "node", "visitor"

	sessionChannel = "session@sortie"
	portChannel    = "port@sortie"
	windowChannel  = "x11@sortie"

	resizeRequest = "resize"
	exitRequest   = "exit"
)

// A Session asks for a command to be run beside a process.
type Session struct {
	// Index is the process's, in its role.
	Index int `json:"index"`
	// Command is a shell if it is zero.
	Command  plan.Command `json:"command,omitzero"`
	Terminal *Terminal    `json:"terminal,omitempty"`
	// Cookie, if set, asks for a DISPLAY whose clients present it.
	Cookie string `json:"cookie,omitempty"`
	// Holds marks the session whose end ends an interactive run.
	Holds bool `json:"holds,omitempty"`
}

// A Terminal is the kind and the size of one.
type Terminal struct {
	Kind    string `json:"kind"`
	Rows    uint16 `json:"rows"`
	Columns uint16 `json:"columns"`
}

// Join copies between two connections until both directions have ended, and closes them.
func Join(a, b io.ReadWriteCloser) {
	defer a.Close()
	defer b.Close()
	carry := func(to, from io.ReadWriteCloser) {
		_, err := io.Copy(to, from)
		if half, ok := to.(interface{ CloseWrite() error }); err != nil || !ok || half.CloseWrite() != nil {
			_, _ = to.Close(), from.Close() // which ends the other direction
		}
	}
	var both sync.WaitGroup
	both.Go(func() { carry(a, b) })
	carry(b, a)
	both.Wait()
}
