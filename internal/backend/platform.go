package backend

import (
	"context"
	"net"
	"time"

	"github.com/sortie/sortie/internal/run"
)

// These are more abilities of a Service, for a platform that has more than machines to offer.

// A Gateway leads to a store that is a folder on the platform, where the user's machine cannot see it.
type Gateway interface {
	// OpenShell starts an sh that has the folder at the target's root.
	// The connection outlasts ctx. say tells the user of a step that takes a while.
	OpenShell(ctx context.Context, say func(string)) (Shell, error)
}

// A Shell is the standard input and output of an sh on a platform.
type Shell struct {
	net.Conn
	// Forward connects to a port on that machine's loopback. The user may lack the right to.
	Forward func(ctx context.Context, port string) (net.Conn, error)
}

// A Forwarder carries connections to a run's nodes. Its kind has the trait PlatformForwards.
type Forwarder interface {
	// Dial connects to a port on a node's loopback. The address has the node's host name.
	Dial(ctx context.Context, address string) (net.Conn, error)
}

// A SecretReader is a Vault whose secrets the store cannot read, since the platform hands them to nodes itself.
type SecretReader interface {
	// ReadSecrets returns what KeepSecrets was given. It returns nil if that is gone, or if the user may not read it.
	ReadSecrets(ctx context.Context, id string) ([]byte, error)
}

// A Replacer must be asked to replace some of the machines that are lost.
type Replacer interface {
	// ReplaceLost takes one step towards that. Any number of callers may do so at once.
	ReplaceLost(ctx context.Context, keys []run.Key) error
}

// A Finisher keeps something of a job for a while after its run has ended.
type Finisher interface {
	// Finish deletes that now, unless the run has ended so long ago that it must be gone. It may be repeated.
	Finish(ctx context.Context, k run.Key, ended time.Time) error
}

// A Describer can say what the user has on the platform, whatever the job.
type Describer interface {
	// Describe fails only if the platform cannot be reached.
	Describe(ctx context.Context) (Description, error)
}

// A Description is what `target add` reports of a platform.
type Description struct {
	Topics    []Topic    `json:"topics"`
	Proposals []Proposal `json:"proposals"`
}

// A Topic is a heading of a Description, with at least one line.
type Topic struct {
	Name  string   `json:"name"`
	Lines []string `json:"lines"`
}
