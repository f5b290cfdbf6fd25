package cli

import (
	"flag"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/test/testenv"
)

var update = flag.Bool("update", false, "rewrite docs/reference.md")

func TestReferenceMatchesTheCommands(t *testing.T) {
	const path = "../../docs/reference.md"
	var page strings.Builder
	page.WriteString("# Command reference\n\nThis is each command's `--help`; `go test ./internal/cli -update` writes it. [Commands](commands.md) has the exit codes and the JSON.\n")
	var describe func(cmd *cobra.Command)
	describe = func(cmd *cobra.Command) {
		if !cmd.HasSubCommands() {
			parts := []string{cmd.UseLine(), cmd.Long, cmd.Example, strings.TrimRight(cmd.LocalFlags().FlagUsages(), "\n")}
			if cmd.Long == "" {
				parts[1] = cmd.Short + "."
			}
			fmt.Fprintf(&page, "\n## %s\n\n```\n%s\n```\n", strings.TrimPrefix(cmd.CommandPath(), "sortie "), strings.TrimSpace(strings.Join(parts, "\n\n")))
		}
		for _, child := range cmd.Commands() {
			describe(child)
		}
	}
	describe(newRootCommand(&factory{console: newConsole(nil, io.Discard, io.Discard)}))
	if *update {
		testenv.Must(t, os.WriteFile(path, []byte(page.String()), 0o644))
	}
	if written, _ := os.ReadFile(path); strings.ReplaceAll(string(written), "\r", "") != page.String() {
		t.Error("docs/reference.md is out of date; run `go test ./internal/cli -update`")
	}
}
