package backend

import (
	"encoding/json"

	"github.com/sortie/sortie/internal/plan"
)

// DefaultRoot is where a target keeps runs unless it says otherwise.
const DefaultRoot = "~/.sortie"

// Config is an entry of the targets file.
type Config struct {
	plan.Target
	Access
}

// Access is the part of a target that only the user's machine knows. It is never stored with a run.
type Access struct {
	// Host is the target's name for ssh. It is empty if the target is reached from here.
	Host    string   `json:"host,omitempty"`
	SSHArgs []string `json:"ssh_args,omitempty"`
	// Root is the address of the store: a folder, or a bucket's URL.
	Root string `json:"root"`
	// DefaultNotify is for the jobs that have none. It may hold a secret, so it is in no JSON.
	DefaultNotify plan.Notify `json:"-"`
}

// MarshalJSON writes both parts into one object.
func (c Config) MarshalJSON() ([]byte, error) {
	c.Options = c.Options.With(c.Access)
	return json.Marshal(c.Target)
}

// UnmarshalJSON implements json.Unmarshaler.
func (c *Config) UnmarshalJSON(data []byte) error {
	if err := json.Unmarshal(data, &c.Target); err != nil {
		return err
	}
	for _, key := range []string{"host", "ssh_args", "root"} {
		delete(c.Options, key)
	}
	if len(c.Options) == 0 {
		c.Options = nil
	}
	return json.Unmarshal(data, &c.Access)
}
