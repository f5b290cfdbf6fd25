package gce

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/backend/googlecloud"
	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/yamlfile"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
)

var (
	zoneForm = text.Pattern(`^[a-z]+(-[a-z]+)+\d+-[a-z][a-z0-9]*$`)
	tagForm  = text.Pattern(`^[a-z]([a-z0-9-]{0,61}[a-z0-9])?$`)
)

var kindTraits = plan.Traits{
	MayEvict:            true,
	DefaultTime:         googlecloud.DefaultTime,
	PlatformStartsNodes: true,
	MachinePerNode:      true,
	MachinesLinger:      true,
	DiskDiesWithRun:     true,
	HasTPUs:             true,
}

// Kind is Compute Engine, with its VMs and TPUs.
var Kind = backend.Kind{
	Name:     "gce",
	Provider: "Google Cloud",
	Traits:   kindTraits,
	Arch:     googlecloud.Arch,
	Polling:  googlecloud.Polling,

	Keys:     slices.Concat(googlecloud.Keys, keys),
	Complete: complete,
	Place:    googlecloud.Place,

	Open: func(c backend.Config, s store.Store, _ *backend.Host) backend.Backend {
		base := googlecloud.Open(c, s)
		return &Backend{Base: base, Zone: base.Settings.Zone}
	},
	ShellAdvice: shellAdvice,

	Join:         join,
	CheckMachine: checkMachine,
}

var (
	_ backend.Service        = (*Backend)(nil)
	_ backend.Vault          = (*Backend)(nil)
	_ backend.Fleet          = (*Backend)(nil)
	_ backend.LeftoverLister = (*Backend)(nil)
)

var keys = []backend.Key{
	{
		Name:  "zone",
		Usage: "the `zone` of a gce target",
		Read: googlecloud.Setting(func(n yamlfile.Node, s *google.Settings) {
			s.Zone = googlecloud.ReadFormed(n, zoneForm(), "a zone", "write one such as us-west4-a")
		}),
	},
	{
		Name:  "keeper",
		Usage: "`none`, for no small VM that watches over TPUs and Spot machines",
		Read: googlecloud.Setting(func(n yamlfile.Node, s *google.Settings) {
			s.NoKeeper = n.OneOf("vm", "none") == "none"
		}),
	},
	{
		Name:  "network",
		Usage: "the `network` of a gce target's machines",
		Read: googlecloud.Setting(func(n yamlfile.Node, s *google.Settings) {
			s.Network = yamlfile.As(n, yamlfile.ParseWord)
		}),
	},
	{
		Name:  "subnet",
		Usage: "their `subnet`",
		Read: googlecloud.Setting(func(n yamlfile.Node, s *google.Settings) {
			s.Subnet = yamlfile.As(n, yamlfile.ParseWord)
		}),
	},
	{
		Name:  "internal_ips",
		Usage: "give them no external address",
		Form:  backend.Switch,
		Read: googlecloud.Setting(func(n yamlfile.Node, s *google.Settings) {
			s.InternalOnly = n.Bool()
		}),
	},
	{
		Name:  "network_tags",
		Usage: "a network `tag` for them, which firewall rules go by",
		Flag:  "network-tag",
		Form:  backend.List,
		Read: googlecloud.Setting(func(n yamlfile.Node, s *google.Settings) {
			s.Tags = readTags(n)
		}),
	},
	{
		Name:  "shielded_vm",
		Usage: "turn Secure Boot on for them",
		Form:  backend.Switch,
		Read: googlecloud.Setting(func(n yamlfile.Node, s *google.Settings) {
			s.Shielded = n.Bool()
		}),
	},
	{
		Name:  "boot_image",
		Usage: "the `image` that VMs boot from",
		Read: googlecloud.Setting(func(n yamlfile.Node, s *google.Settings) {
			s.BootImage = yamlfile.As(n, yamlfile.ParseWord)
		}),
	},
	{
		Name:  "runtime_version",
		Usage: "the runtime `version` of TPUs",
		Read: googlecloud.Setting(func(n yamlfile.Node, s *google.Settings) {
			s.Runtime = yamlfile.As(n, yamlfile.ParseWord)
		}),
	},
}

func readTags(n yamlfile.Node) []string {
	tags := n.Texts()
	for _, tag := range tags {
		if !tagForm().MatchString(tag) {
			n.Report(problem.Errorf(problem.BadValue, "%q is not a network tag", tag).
				WithFix("write a list of names in lower-case letters, digits and hyphens"))
		}
	}
	return tags
}

func complete(c *backend.Config) error {
	if err := googlecloud.RequireProject(c); err != nil {
		return err
	}
	settings := google.SettingsOf(c.Options)
	if settings.Zone == "" {
		return problem.Errorf(problem.BadValue, "a gce target needs a zone").WithFix("set its zone, such as us-west4-a")
	}
	settings.Region = settings.Zone[:max(0, strings.LastIndex(settings.Zone, "-"))]
	c.Traits.IsOffline = settings.InternalOnly
	googlecloud.CompleteRoot(c, settings)
	return nil
}

// runs reads the runs in the bucket. Only this kind's are asked about.
func (b *Backend) runs() run.Reader {
	traitsOf := func(t plan.Target) plan.Traits { return cmp.Or(t.Traits, kindTraits) }
	return run.Reader{Store: b.Store, TraitsOf: traitsOf}
}

func shellAdvice(p *plan.Plan, node plan.Node, _ string) problem.Problem {
	refusal := googlecloud.NoWayIn(p)
	if p.IsTrial() {
		return refusal.WithFix("use `gcloud compute ssh` on the host that `sortie status %s` names", p.ID)
	}
	return refusal.WithFix("run `%s`; for a port, add `-- -L 8081:localhost:8081`", sshCommand(p, node))
}

// sshCommand returns the gcloud command that logs in to a node's machine.
func sshCommand(p *plan.Plan, node plan.Node) string {
	words := []string{"gcloud", "compute", "ssh", nameOf(p.ID, node.Number)}
	if node.Role.Resources.TPU != "" {
		_, hosts, _ := node.Role.Resources.TPUShape()
		host := node.Rank % hosts
		slice := nameOf(p.ID, node.Number-host)
		words = []string{"gcloud", "compute", "tpus", "tpu-vm", "ssh", slice, "--worker", strconv.Itoa(host)}
	}
	g := settingsOf(p)
	return text.Quote(append(words, "--project", g.Project, "--zone", g.Zone)...)
}
