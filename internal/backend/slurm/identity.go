package slurm

import (
	"cmp"
	"context"
	"fmt"

	"github.com/sortie/sortie/internal/lib/text"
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
