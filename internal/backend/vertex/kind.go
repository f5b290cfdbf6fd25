package vertex

import (
	"slices"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/backend/googlecloud"
	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/yamlfile"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store"
)

var regionForm = text.Pattern(`^[a-z]+(-[a-z]+)+\d+$`)

// Kind is Vertex AI.
var Kind = backend.Kind{
	Name:     "vertex",
	Provider: "Google Cloud",
	Platform: "Vertex AI",
	Traits: plan.Traits{
		MayEvict:            true,
		DefaultTime:         googlecloud.DefaultTime,
		PlatformStartsNodes: true,
		LeaderPort:          2222,
		MachinePerNode:      true,
		PlatformRunsImage:   true,
		DiskDiesWithRun:     true,
	},
	Arch:    googlecloud.Arch,
	Polling: googlecloud.Polling,

	Keys:     slices.Concat(googlecloud.Keys, keys),
	Complete: complete,
	Place:    googlecloud.Place,

	Open: func(c backend.Config, s store.Store, _ *backend.Host) backend.Backend {
		base := googlecloud.Open(c, s)
		return &Backend{Base: base, Region: base.Settings.Region}
	},
	ShellAdvice: shellAdvice,

	Join:         join,
	CheckMachine: checkMachine,
}

var (
	_ backend.Service        = (*Backend)(nil)
	_ backend.Vault          = (*Backend)(nil)
	_ backend.LeftoverLister = (*Backend)(nil)
	_ backend.Publisher      = (*Backend)(nil)
)

var keys = []backend.Key{
	{
		Name:  "region",
		Usage: "the `region` of a vertex target",
		Read: googlecloud.Setting(func(n yamlfile.Node, s *google.Settings) {
			s.Region = googlecloud.ReadFormed(n, regionForm(), "a region", "write one such as us-central1, with no zone's letter")
		}),
	},
	{
		Name:  "web_access",
		Usage: "give each Vertex AI job a terminal in the console",
		Form:  backend.Switch,
		Read:  googlecloud.Setting(func(n yamlfile.Node, s *google.Settings) { s.WebAccess = n.Bool() }),
	},
}

func complete(c *backend.Config) error {
	if err := googlecloud.RequireProject(c); err != nil {
		return err
	}
	settings := google.SettingsOf(c.Options)
	if settings.Region == "" {
		return problem.Errorf(problem.BadValue, "a vertex target needs a region").
			WithFix("set its region, such as us-central1")
	}
	googlecloud.CompleteRoot(c, settings)
	return nil
}

func shellAdvice(p *plan.Plan, _ plan.Node, console string) problem.Problem {
	refusal := googlecloud.NoWayIn(p)
	if google.SettingsOf(p.Target.Options).WebAccess {
		return refusal.WithFix("open %s and choose \"Launch web terminal\"; Vertex AI forwards no ports", console)
	}
	return refusal.WithFix("set `web_access: true` on the target and submit again; " +
		"the job's page in the console then has a terminal. Vertex AI forwards no ports")
}
