package gce

import (
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/gcs"
)

//go:embed startup.sh
var startupScript string

// shutdownScript gives the runner what time there is to save.
const shutdownScript = `#!/bin/sh
pid=$(cat /run/sortie.pid) && kill -TERM "$pid" && while kill -0 "$pid" 2>/dev/null; do sleep 0.2; done
`

// startup returns a machine's script. self is the address by which it deletes itself.
func (b *Backend) startup(spec blueprint, self string) string {
	p := spec.plan
	args := slices.Concat([]string{process.RunnerVerb}, spec.verb, b.Store.Flags(), []string{"--run", p.ID})
	return strings.Join([]string{
		"#!/bin/sh",
		fmt.Sprintf("sortie_lifetime=%d", spec.lifetime()/time.Second),
		"sortie_self=" + b.Store.URL(self),
		"sortie_runner=" + b.Store.DownloadURL(run.RunnerDir+"/"+p.Runner),
		"sortie_log=" + b.Store.UploadURL(bootLog(run.Key{Run: p.ID}, spec.name)),
		"sortie_traits=" + text.Quote(strings.Join(scriptTraits(spec), " ")),
		"sortie_python=" + text.Quote(spec.role.Environment.Python),
		"set -- " + text.Quote(args...),
		gcs.Shell() + startupScript,
	}, "\n")
}

// scriptTraits lists, for the startup script, what a machine is and what its job needs of it.
func scriptTraits(spec blueprint) []string {
	role := spec.role
	onHost := role.Image == nil
	has := map[string]bool{
		"job":     role.Name != "",
		"tpu":     role.Resources.TPU != "",
		"spot":    role.Resources.Spot,
		"gpus":    spec.vmType.HasGPUs(),
		"volta":   spec.vmType.GPU.Name == "V100" && ownImage(spec.plan, role) == "",
		"image":   !onHost,
		"display": role.Display == plan.VirtualDisplay,
		"python":  onHost && role.Environment.Python != "" && role.Environment.Conda == "",
		"conda":   onHost && role.Environment.Conda != "",
		"r":       onHost && role.NeedsR(),
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(has)), func(name string) bool { return !has[name] })
}

// bootLog holds the end of a machine's own log, if its runner failed.
func bootLog(k run.Key, name string) string {
	return run.Folder(k.Run).Launch() + "/boot/" + name
}
