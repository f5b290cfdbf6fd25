package cli

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/client/runnerbuild"
	"github.com/sortie/sortie/internal/store"
)

// release is set by the linker in a release. `go install` records its version in the build info instead.
var release string

// buildInfo is the JSON of `sortie version`, a public format.
type buildInfo struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
	Runner   string `json:"runner,omitempty"`
	Format   int    `json:"format"`
}

func (b buildInfo) String() string {
	return fmt.Sprintf("sortie %s (%s, %s)", b.Version, b.Go, b.Platform)
}

// version describes this program. It leaves out the runner's hash, which takes a while to compute.
func version() buildInfo {
	return buildInfo{
		Version:  cmp.Or(release, moduleVersion(), "devel"),
		Go:       runtime.Version(),
		Platform: runtime.GOOS + "/" + runtime.GOARCH,
		Format:   store.Version,
	}
}

// moduleVersion returns the version that the Go tool has recorded, if it has.
func moduleVersion() string {
	info, ok := debug.ReadBuildInfo()
	if !ok || info.Main.Version == "(devel)" {
		return ""
	}
	return info.Main.Version
}

func newVersionCommand(f *factory) *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print sortie's version",
		Example: "  sortie version --json",
		Args:    cobra.NoArgs,
		RunE:    func(*cobra.Command, []string) error { return runVersion(f.console) },
	}
}

func runVersion(con *console) error {
	build := version()
	build.Runner = runnerbuild.Builder{}.Hash()
	line := fmt.Sprintf("%s, runner %s, format %d", build, build.Runner, build.Format)
	return con.printResult(line, build)
}
