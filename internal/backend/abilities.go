package backend

import (
	"context"
	"net/http"
	"time"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
)

// These are the abilities that only some backends have. Package target asks for each by its interface.

// A PlaceChecker shares its store with others of its kind, each of which sees only its own jobs.
type PlaceChecker interface {
	// CheckPlace returns a problem.WrongHost if a run belongs to another host or cluster.
	CheckPlace(ctx context.Context, record *run.Record) error
}

// A Locator has to ask which place it is at, such as which cluster, and stores the answer with each run.
type Locator interface {
	// Locate returns the options of a new run's target, with what CheckPlace will need.
	Locate(ctx context.Context, t plan.Target) plan.Options
}

// A Service is reached with credentials, from the user's machine. It stands in place of a host.
type Service interface {
	// LogIn fails if there are no credentials.
	LogIn(ctx context.Context) error
	// Survey tries the account and the store, whatever the job.
	Survey(ctx context.Context) problem.List
	// CheckStore finds what would keep runs from the store, which need not exist yet.
	CheckStore(ctx context.Context) problem.List
	// EnsureStore makes the store if that is sortie's to do.
	EnsureStore(ctx context.Context) error
	// Draft is Prepare, less the checks that take a call.
	Draft(p *plan.Plan, k run.Key) (Request, problem.List)
	// Console returns the address of a job's page.
	Console(k run.Key) string
	// HasMachines reports whether a run has any machines, including those that are being stopped.
	HasMachines(ctx context.Context, k run.Key) (bool, error)
	// Log returns what the platform has of a runner that never got as far as its own journals.
	Log(ctx context.Context, k run.Key) (string, error)
}

// A Vault keeps a run's secrets apart from the store, which then reads them from there.
type Vault interface {
	// CheckSecrets finds what is wrong with secrets of this size, with no call.
	CheckSecrets(size int) problem.List
	// KeepSecrets stores a run's encoded secrets. Its plan is in the store by then.
	KeepSecrets(ctx context.Context, p *plan.Plan, data []byte) error
}

// A Fleet has machines that stay until they are deleted.
type Fleet interface {
	// CheckRights is an agent's first step, taken with the run's own account.
	// It reports whether the machines could delete themselves.
	CheckRights(ctx context.Context, p *plan.Plan, k run.Key) (bool, error)
	// ReplaceLost takes one step towards replacing lost machines. Any number of callers may do so at once.
	ReplaceLost(ctx context.Context, keys []run.Key) error
	// Strays lists the machines whose runs have ended or are gone. With an error it still returns those that it saw.
	Strays(ctx context.Context) ([]Stray, error)
	// DeleteStrays deletes them, and returns those that it has deleted.
	DeleteStrays(ctx context.Context) ([]Stray, error)
}

// A Stray is a machine that has outlived its run.
type Stray struct {
	Name, Run string
	// Description names it in a sentence.
	Description string
}

// A LeftoverLister keeps things for runs outside the store, which gc must free.
type LeftoverLister interface {
	// Leftovers lists those that none of these plans needs.
	Leftovers(ctx context.Context, plans []*plan.Plan) ([]Leftover, error)
}

// A Leftover is something that no run needs.
type Leftover struct {
	Size     int64
	Modified time.Time
	Delete   func(ctx context.Context) error
}

// A Publisher has a platform that pulls images itself, and only from some registries.
type Publisher interface {
	// CanPull reports whether the platform can pull an image from a registry's host.
	CanPull(registry string, isPublic bool) bool
	// CheckPush finds what would keep an image from being pushed to Repository.
	CheckPush(ctx context.Context) problem.List
	// CheckBuild finds what would make Build fail, whatever the image.
	CheckBuild(ctx context.Context) problem.List
	// Repository makes one that the platform can pull from, unless it exists, and returns its name.
	Repository(ctx context.Context) (string, error)
	// Build makes an image from a .tar.gz in the store, and returns its name in the repository, by digest.
	Build(ctx context.Context, key, dockerfile, tag string) (string, error)
	// Services names the registry and the builder for users.
	Services() (registry, builder string)
}

// A RegistryAccess reaches the image registries of the clouds that sortie knows.
type RegistryAccess interface {
	// Routed returns a transport that heeds the target's endpoint.
	Routed() http.RoundTripper
	// Login returns the user's own account for a registry, if it is a cloud's.
	Login(registry string) (user, password string, ok bool)
}
