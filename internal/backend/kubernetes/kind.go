package kubernetes

import (
	"cmp"
	"path"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
)

// arch is that of every node that sortie asks for.
const arch = "amd64"

// Kind is a namespace of a Kubernetes cluster.
var Kind = backend.Kind{
	Name:     "kubernetes",
	Provider: "Kubernetes",
	Platform: "Kubernetes",
	// These are the traits of a target with a bucket. One with a claim gets others from complete.
	Traits: plan.Traits{
		MayEvict:            true,
		DefaultTime:         24 * time.Hour,
		PlatformStartsNodes: true,
		PlatformForwards:    true,
		MachinePerNode:      true,
		PlatformRunsImage:   true,
		DiskDiesWithRun:     true,
		HasTPUs:             true,
	},
	Arch:    arch,
	Polling: backoff.Backoff{Min: 500 * time.Millisecond, Max: 10 * time.Second},

	Keys:     keys,
	Complete: complete,
	Place:    place,

	Open: open,
	Join: join,
}

var (
	_ backend.Service      = (*Backend)(nil)
	_ backend.Vault        = (*Backend)(nil)
	_ backend.SecretReader = (*Backend)(nil)
	_ backend.Gateway      = (*Backend)(nil)
	_ backend.Forwarder    = (*Backend)(nil)
	_ backend.Describer    = (*Backend)(nil)
	_ backend.Replacer     = (*Backend)(nil)
	_ backend.Finisher     = (*Backend)(nil)
)

func complete(c *backend.Config) error {
	s := settingsOf(c.Options)
	hasBucket := c.Root != ""
	switch {
	case hasBucket && s.Claim != "":
		return problem.Errorf(problem.BadValue, "runs are kept on a volume or in a bucket, and this target has both").
			WithFix("remove one of them")
	case s.Scheduler != "" && s.Queue == "":
		return problem.Errorf(problem.BadValue, "the scheduler %s needs a queue", s.Scheduler).
			WithFix("set the target's queue")
	}

	s.resolve()
	c.Options = s.into(c.Options)
	if hasBucket {
		return nil
	}

	// A target with neither is kept, since `target add` then proposes a claim.
	c.Root = path.Join(mountPath(s.Claim), cmp.Or(s.Folder, defaultFolder))
	c.Traits.MachinePerNode = false
	c.Traits.DiskDiesWithRun = false
	c.BuildInJob = true // Only the job's own pod has its image.
	return nil
}

// mountPath returns where every pod has a claim.
func mountPath(claim string) string { return "/mnt/" + claim }

func place(options plan.Options) backend.Place {
	s := settingsOf(options)
	return backend.Place{Account: s.Namespace, Area: s.Cluster}
}
