// Package target is a place where runs go: a store, and a backend beside it.
//
// A Site does the work: next to the data on a host, or through a cloud's API. Package
// ssh carries a Site over ssh, so that each operation costs one round trip.
package target

import (
	"context"
	"iter"
	"time"

	"github.com/sortie/sortie/internal/backend"
	kinds "github.com/sortie/sortie/internal/backend/all"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/mirror"
	"github.com/sortie/sortie/internal/store/secret"
)

// A Target takes runs and answers for them. Every method may be repeated.
type Target interface {
	Store() store.Store
	// Cache holds the images, environments and inputs that runs share.
	Cache() store.Store
	// FindImage says how an image can get there.
	FindImage(ctx context.Context, q ImageQuery) (ImageAnswer, error)
	// Survey reports what is there, for a target with these settings.
	Survey(ctx context.Context, t plan.Target) (Survey, error)
	// Check finds all that it can against a plan, and queues nothing.
	Check(ctx context.Context, q CheckRequest) (Report, error)
	// Submit stores a plan and queues it. After an error other than
	// backend.ErrUnknownOutcome, problem.MachineLeft or a lost connection, nothing of the run is left.
	Submit(ctx context.Context, s Submission) (run.Receipt, error)
	// Watch reports on runs, with one query to the scheduler for all of them.
	Watch(ctx context.Context, q Query) iter.Seq2[Update, error]
	// Cancel asks a run to stop, and need not wait for it.
	Cancel(ctx context.Context, id string) error
	// Files lists what a run has produced.
	Files(ctx context.Context, id string) (Files, error)
	// Examine reads a run's logs, where they are, for the cause of its failure.
	Examine(ctx context.Context, e Examination) (Findings, error)
	// GC frees what no run needs, if it is at least this old.
	GC(ctx context.Context, olderThan time.Duration) (Freed, error)
	Close() error
}

// A CheckRequest is a plan to check, without its snapshot.
type CheckRequest struct {
	Plan *plan.Plan `json:"plan"`
	// Probes has one entry for each role.
	Probes []Probe `json:"probes"`
}

// A Probe asks what a role's environment will be.
type Probe struct {
	// Setup is the part of the role's setup that is safe to run ahead of the job.
	Setup plan.Setup `json:"setup"`
	// Programs are to be looked up on the PATH that results.
	Programs []string `json:"programs"`
}

// Probed answers a Probe. It is empty if the setup failed.
type Probed struct {
	Paths map[string]string `json:"paths"`
	// Variables tells, for each that is set, whether it has a value. The values stay where they are.
	Variables map[string]bool `json:"variables"`
	// Engine will run the role's image.
	Engine string `json:"engine"`
}

// A Report answers a CheckRequest.
type Report struct {
	Request backend.Request `json:"request"`
	// Options are the plan's, with what the check has settled.
	Options     plan.Options `json:"options,omitempty"`
	Problems    problem.List `json:"problems"`
	Probed      []Probed     `json:"probed"`
	Root        string       `json:"root"`
	Arch        string       `json:"arch"`
	CacheInHome bool         `json:"cache_in_home"`
	// Free is the space left under Root, and Packs the sizes of the packs there.
	Free  int64            `json:"free"`
	Packs map[string]int64 `json:"packs"`
}

// A Submission is a checked plan whose snapshot is in the store.
type Submission struct {
	Plan    *plan.Plan      `json:"plan"`
	Request backend.Request `json:"request"`
	Secrets secret.Values   `json:"secrets,omitempty"`
	// Packs has those of the snapshot that come with it instead, to spare a round trip.
	Packs map[string][]byte `json:"packs,omitempty"`
	// Inherit lists the files that the run starts with, by their paths in its workspace. They lie elsewhere in the same store.
	Inherit mirror.Listing `json:"inherit,omitzero"`
}

// Freed is what a GC did.
type Freed struct {
	Files int   `json:"files"`
	Bytes int64 `json:"bytes"`
	// TooNew counts the unused bytes that were not old enough.
	TooNew int64 `json:"too_new_bytes"`
	// Machines names those that had outlived their runs.
	Machines []string `json:"machines,omitempty"`
}

// Draft returns a plan's request as far as it can be made without reaching the target.
func Draft(c backend.Config, p *plan.Plan) backend.Request {
	kind, err := kinds.Get(c.Kind)
	if err != nil || kind.Draft == nil {
		return backend.Request{Key: run.Key{Run: p.ID}}
	}
	return kind.Draft(c, p)
}
