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

func version() buildInfo {
	b := buildInfo{Version: "devel", Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH, Format: store.Version}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		b.Version = info.Main.Version
	}
	b.Version = cmp.Or(release, b.Version)
	return b
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print sortie's version",
		Example: "  sortie version --json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			b := version()
			if b.Runner = (runnerbuild.Builder{}).Hash(); a.json {
				return a.printJSON(b)
			}
			_, err := fmt.Fprintf(a.stdout, "%s, runner %s, format %d\n", b, b.Runner, b.Format)
			return err
		},
	}
}
