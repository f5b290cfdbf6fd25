// Package attach is the way into a running node: shells beside its processes, its
// ports, and their windows. It speaks the SSH protocol with a key of its own, so
// it needs no sshd on the node and lets in nobody who cannot read the run's folder.
//
// It has channels of its own for sortie's commands, and the standard ones for ssh, sftp and rsync.
package attach

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/hex"

	"golang.org/x/crypto/ssh"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
)

// An Endpoint holds the addresses and the key of a node's attach server.
// It is stored where only the run's user can read it.
type Endpoint struct {
	Addresses []string `json:"addresses"`
	Key       string   `json:"key"`
	// IsStandard is set if the server also serves OpenSSH's programs. That of an earlier release does not.
	IsStandard bool `json:"is_standard,omitempty"`
}

// HostKey returns the key by which a client knows the server.
func (e Endpoint) HostKey() ssh.PublicKey { return e.signer(serverEnd).PublicKey() }

// KeyName returns the name under which a public key is authorized. It is safe as a file's name.
func KeyName(key ssh.PublicKey) string {
	sum := sha256.Sum256(key.Marshal())
	return hex.EncodeToString(sum[:])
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
	inputChannel   = "input@sortie"

	resizeRequest    = "resize"
	exitRequest      = "exit"
	keepaliveRequest = "keepalive"
	endInputRequest  = "end"
)

// These say whether an SSH request waits for an answer.
const (
	wantReply = true
	noReply   = false
)

// These are the answers to one that does.
const (
	granted = true
	refused = false
)

// A Session asks for a command to be run beside a process.
type Session struct {
	// Index is the number of that process in its role.
	Index int `json:"index"`
	// Command is a shell if it is zero.
	Command plan.Command `json:"command,omitzero"`
	// Line, if set, is what that shell is to run. It is a command as ssh sends one.
	Line text.Raw `json:"line,omitempty"`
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
