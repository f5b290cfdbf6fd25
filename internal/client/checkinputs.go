package client

import (
	"slices"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/project/preflight"
	stores "github.com/sortie/sortie/internal/store/all"
	"github.com/sortie/sortie/internal/target"
)

// probes returns one for each role. A role with an input in a bucket also gets the secrets that may lead there.
func (c *checker) probes() []target.Probe {
	probes := preflight.Probes(c.Plan)
	for i := range probes {
		role := &c.Plan.Roles[i]
		if slices.ContainsFunc(role.Inputs, func(in plan.Input) bool { return in.URL != "" }) {
			probes[i].Secrets = shell.Environ(c.secrets.Of(role)).Only(stores.JobVariables...)
		}
	}
	return probes
}
