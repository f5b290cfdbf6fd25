package run

import (
	"time"

	"github.com/sortie/sortie/internal/lib/process"
)

// A Key names a native job.
type Key struct {
	Run string `json:"run"`
	// Native is the platform's id for it, once that is known.
	Native string `json:"native,omitempty"`
	// In is the id of the hold whose job it is, if the run is a guest there. No backend may be given such a key.
	In string `json:"in,omitempty"`
}

// A Receipt is the platform's answer to a request.
type Receipt struct {
	Native  string   `json:"native"`
	Notices []string `json:"notices,omitempty"`
	// Time is when it was recorded.
	Time time.Time `json:"time,omitzero"`
}

// Intent records that a submit was about to be sent.
type Intent struct {
	Time time.Time `json:"time"`
}

// Owner is the job that executes a run.
type Owner struct {
	Native  string           `json:"native"`
	Host    string           `json:"host"`
	Process process.Identity `json:"process"`
	Time    time.Time        `json:"time,omitzero"`
}
