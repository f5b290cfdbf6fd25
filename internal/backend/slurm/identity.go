package slurm

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
)

var controllerForm = text.Pattern(`(?m)^(?:SlurmctldHost\[0\]|ControlMachine)\s*= ([^\s(]+)`)

// identityOf tells clusters apart by more than their names, since many keep the default one.
// Its result starts with the name, and is stored with each run.
func identityOf(config string) string {
	s := parseSettings(config)
	name := cmp.Or(s["ClusterName"], "unnamed")
	controller := "its controller"
	if match := controllerForm().FindStringSubmatch(config); match != nil {
		controller = match[1]
	}
	return fmt.Sprintf("%s at %s:%s", name, controller, s["SlurmctldPort"])
}

// identify returns the identity of the cluster that Slurm's commands lead to.
func (b *Backend) identify(ctx context.Context) (string, error) {
	if known := b.identity.Load(); known != nil {
		return *known, nil
	}

	config, err := b.tools.output(ctx, "scontrol", "show", "config")
	if err != nil {
		return "", unreachable(err)
	}
	identity := identityOf(config)
	b.identity.Store(&identity)
	return identity, nil
}

// Locate implements backend.Locator.
func (b *Backend) Locate(ctx context.Context, t plan.Target) plan.Options {
	identity, _ := b.after(ctx, t.Setup).identify(ctx) // A site that keeps its settings to itself still takes jobs.
	return t.Options.With(targetOptions{Cluster: identity})
}

// CheckPlace implements backend.PlaceChecker. Several clusters may share one home folder.
func (b *Backend) CheckPlace(ctx context.Context, record *run.Record) error {
	there := optionsOf(record.Plan.Target).Cluster
	if there == "" {
		return nil
	}
	owner, err := b.ofRun(ctx, record.Plan.ID)
	if err != nil {
		return err
	}
	here, err := owner.identify(ctx)
	if err != nil {
		return err
	}
	if here == there {
		return nil
	}

	// A finished run stays its cluster's when the controller moves.
	name, _, _ := strings.Cut(there, " ")
	if record.Result != nil && strings.HasPrefix(here, name+" ") {
		return nil
	}
	id := record.Plan.ID
	return problem.Errorf(problem.WrongHost, "run %s belongs to the cluster %s, and this is %s", id, there, here).
		WithFix("ask a target that leads to that cluster; `sortie ls --refresh` finds which one does")
}
