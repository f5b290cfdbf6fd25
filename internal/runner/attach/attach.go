// Package attach is the way into a running node: shells beside its processes, its
// ports, and their windows. It speaks the SSH protocol with a key of its own, so
// it needs no sshd on the node and lets in nobody who cannot read the run's folder.
package attach

import (
	"crypto/ed25519"
	"crypto/sha256"

	"golang.org/x/crypto/ssh"

	"github.com/sortie/sortie/internal/plan"
)

// A Endpoint holds the addresses and the key of a node's attach server.
// It is stored where only the run's user can read it.
type Endpoint struct {
	Addresses []string `json:"addresses"`
	Key       string   `json:"key"`
}

// signer derives the key pair of one end. Each end thereby knows the other's.
func (e Endpoint) signer(end string) ssh.Signer {
	seed := sha256.Sum256([]byte(end + "\x00" + e.Key))
	signer, _ := ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(seed[:])) // It knows this type of key.
	return signer
}

// These names are part of the protocol. A later client attaches to earlier runs, so they must not change.
const (
	serverEnd = "node"
	clientEnd = "visitor"

	sessionChannel = "session@sortie"
	portChannel    = "port@sortie"
	windowChannel  = "x11@sortie"

	resizeRequest    = "resize"
	exitRequest      = "exit"
	keepaliveRequest = "keepalive"
)

// These say whether an SSH request waits for an answer.
const (
	wantReply = true
	noReply   = false
)

// A Session asks for a command to be run beside a process.
type Session struct {
	// Index is the number of that process in its role.
	Index int `json:"index"`
	// Command is a shell if it is zero.
	Command plan.Command `json:"command,omitzero"`
	// Terminal, if set, asks for the command to run on one.
	Terminal *Terminal `json:"terminal,omitempty"`
	// Cookie, if set, asks for a DISPLAY whose clients present it.
	Cookie string `json:"cookie,omitempty"`
	// Holds marks the session whose end ends an interactive run.
	Holds bool `json:"holds,omitempty"`
}

// A Terminal has the value for TERM, and a size.
type Terminal struct {
	Kind    string `json:"kind"`
	Rows    uint16 `json:"rows"`
	Columns uint16 `json:"columns"`
}
