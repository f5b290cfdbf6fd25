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
func identityOf(config string) string {
	settings := parseSettings(config)
	controller := "its controller"
	if m := controllerForm().FindStringSubmatch(config); m != nil {
		controller = m[1]
	}
	return fmt.Sprintf("%s at %s:%s", cmp.Or(settings["ClusterName"], "unnamed"), controller, settings["SlurmctldPort"])
}

// Identify says which cluster Slurm's commands lead to, starting with its name.
func (b *Backend) Identify(ctx context.Context) (string, error) {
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
func (b *Backend) Locate(ctx context.Context, options plan.Options) plan.Options {
	cluster, _ := b.Identify(ctx) // A site that keeps its settings to itself still takes jobs.
	return options.With(targetOptions{Cluster: cluster})
}

// CheckPlace implements backend.PlaceChecker. Several clusters may share one home folder.
func (b *Backend) CheckPlace(ctx context.Context, record *run.Record) error {
	there := optionsOf(record.Plan.Target).Cluster
	if there == "" {
		return nil
	}
	here, err := b.Identify(ctx)
	name, _, _ := strings.Cut(there, " ")
	// A finished run stays its cluster's when the controller moves.
	if err != nil || here == there || record.Result != nil && strings.HasPrefix(here, name+" ") {
		return err
	}
	return problem.Errorf(problem.WrongHost, "run %s belongs to the cluster %s, and this is %s", record.Plan.ID, there, here).
		WithFix("ask a target that leads to that cluster; `sortie ls --refresh` finds which one does")
}
