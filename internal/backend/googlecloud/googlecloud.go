// Package googlecloud is what the vertex and gce backends share: a project, a bucket, and Secret Manager.
package googlecloud

import (
	"context"
	"fmt"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/cloud/google/machine"
	"github.com/sortie/sortie/internal/env/gpu"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/gcs"
)

// Arch is that of every machine that sortie asks Google for.
const Arch = "amd64"

// DefaultTime bounds an attempt that sets no limit, since machines are billed.
const DefaultTime = 24 * time.Hour

// StopGrace is how long the job has after TERM. The rest of Google's 30 s of notice is for saving its files.
const StopGrace = 10 * time.Second

// Polling paces the questions about jobs and machines.
var Polling = backoff.Backoff{Min: time.Second, Max: 15 * time.Second}

// Base is the part of a backend that does not depend on how it gets machines.
type Base struct {
	Project  *google.Project
	Store    *gcs.Store
	Settings google.Settings

	vault gcs.Vault
}

// Open returns the base of a target. Its root is a gs:// address, so its store is a gcs.Vault.
func Open(c backend.Config, s store.Store) Base {
	vault := s.(gcs.Vault)
	return Base{Project: vault.Project(), Store: vault.Store, Settings: google.SettingsOf(c.Options), vault: vault}
}

// LogIn implements backend.Service.
func (b Base) LogIn(context.Context) error {
	_, err := b.Project.Token()
	return err
}

// Survey implements backend.Service.
func (b Base) Survey(ctx context.Context) problem.List {
	_, err := b.Project.Number(ctx)
	return append(google.Unchecked(err, b.Project.ID, "the project"), b.CheckStore(ctx)...)
}

// CheckStore implements backend.Service.
func (b Base) CheckStore(ctx context.Context) problem.List {
	return b.Store.Check(ctx, b.Settings.Region, b.Settings.OwnBucket)
}

// EnsureStore implements backend.Service.
func (b Base) EnsureStore(ctx context.Context) error {
	return b.Store.Ensure(ctx, b.Settings.Region, b.Settings.OwnBucket)
}

// CheckJobAccount finds which of some permissions the account that a plan runs as lacks.
func (b Base) CheckJobAccount(ctx context.Context, p *plan.Plan, email string, wanted []string) problem.List {
	account := google.Account{
		Email:       email,
		Who:         "the job's account",
		Inherits:    google.SettingsOf(p.Target.Options).InheritedRoles,
		BucketRoles: b.Store.RolesOf,
	}
	return b.Project.CheckAccount(ctx, account, wanted...)
}

// PrepareSecrets checks that a plan's secrets can be kept, and names the account that will read them in its options.
// A secret is lent to one account, and the token of Vertex AI's own does not reach Secret Manager.
func (b Base) PrepareSecrets(ctx context.Context, p *plan.Plan) problem.List {
	if !p.HasSecrets() {
		return nil
	}
	settings := google.SettingsOf(p.Target.Options)
	problems := google.Together(
		func() problem.List {
			if settings.ServiceAccount != "" {
				return nil
			}
			account, err := b.Project.DefaultAccount(ctx)
			if err == nil {
				settings.ServiceAccount = account
			}
			return problem.From(err)
		},
		func() problem.List { return b.vault.CheckAPI(ctx) },
		func() problem.List { return b.Project.CheckCaller(ctx, gcs.VaultPermissions...) },
	)
	p.Target.Options = settings.Into(p.Target.Options)
	return problems
}

// CheckSecrets implements backend.Vault.
func (Base) CheckSecrets(size int) problem.List {
	if size <= gcs.MaxSecretSize {
		return nil
	}
	tooLarge := problem.Errorf(problem.BadValue, "the secrets come to %s, and Secret Manager holds %s",
		units.Size(int64(size)), units.Size(gcs.MaxSecretSize))
	return problem.List{tooLarge.WithFix("give the job fewer")}
}

// longestQueue is how long a secret outlasts its run's own time, should nobody delete it.
const longestQueue = 7 * 24 * time.Hour

// KeepSecrets implements backend.Vault.
func (b Base) KeepSecrets(ctx context.Context, p *plan.Plan, data []byte) error {
	return b.vault.Lend(ctx, run.Folder(p.ID).Secrets(), data, gcs.Loan{
		Account: google.SettingsOf(p.Target.Options).ServiceAccount,
		Region:  b.Settings.Region,
		Life:    LifetimeWithWait(p) + longestQueue,
	})
}

// CheckGPUs fails if a machine of type t does not show the GPUs that it is billed for.
// Most jobs would quietly train on the CPU.
func CheckGPUs(ctx context.Context, node plan.Node, t machine.Type, fix string) error {
	if !t.HasGPUs() {
		return nil
	}
	wanted := max(t.GPUs, 1) // Of a type that sortie does not know, it knows only that there are some.
	found := len(gpu.List(ctx, shell.Current().Without(gpu.Visible)))
	if found >= wanted {
		return nil
	}
	return fmt.Errorf("%s should have %s, and nvidia-smi shows %d, so the job was not started; %s",
		node, text.Count(wanted, "GPU"), found, fix)
}

// NoWayIn is the start of what `shell` and `forward` say of a run here.
func NoWayIn(p *plan.Plan) problem.Problem {
	return problem.Errorf(problem.PlatformAccess, "run %s is on Google Cloud, which has its own way in", p.ID)
}

// longestLife is the most that Compute Engine takes as a VM's lifetime.
const longestLife = 120 * 24 * time.Hour

// Lifetime is the longest that any of a run's machines exists.
func Lifetime(p *plan.Plan) time.Duration {
	attempts := time.Duration(p.MostAttempts() * p.Rounds())
	each := min(p.TimeLimit()+p.ArrivalLimit(), longestLife/attempts) // This keeps the product from overflowing.
	return min(attempts*each+p.SupplyLimit()+plan.SaveTime, longestLife)
}

// LongestWait is how long a keeper and a secret are sure to last while their run waits for earlier ones.
const LongestWait = 30 * 24 * time.Hour

// LifetimeWithWait is Lifetime for what exists from the submit on.
func LifetimeWithWait(p *plan.Plan) time.Duration {
	if !p.Waits() {
		return Lifetime(p)
	}
	return min(Lifetime(p)+LongestWait, longestLife)
}
