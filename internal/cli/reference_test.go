package cli

import (
	"cmp"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/test/testenv"
)

var update = flag.Bool("update", false, "rewrite docs/reference.md")

const referenceIntroduction = "# Command reference\n\n" +
	"This is each command's `--help`; `go test ./internal/cli -update` writes it. " +
	"[Commands](commands.md) has the exit codes and the JSON.\n\n" +
	"Every command also takes these flags:\n\n"

// describeCommand adds a section for a command, or for each of its subcommands.
func describeCommand(page io.Writer, cmd *cobra.Command) {
	if cmd.HasSubCommands() {
		byName := func(a, b *cobra.Command) int { return strings.Compare(a.Name(), b.Name()) }
		for _, child := range slices.SortedFunc(slices.Values(cmd.Commands()), byName) {
			describeCommand(page, child)
		}
		return
	}
	title := strings.TrimPrefix(cmd.CommandPath(), "sortie ")
	parts := []string{cmd.UseLine(), cmp.Or(cmd.Long, cmd.Short+"."), cmd.Example, cmd.LocalFlags().FlagUsages()}
	fmt.Fprintf(page, "\n## %s\n\n```\n%s\n```\n", title, strings.TrimSpace(strings.Join(parts, "\n\n")))
}

func TestReferenceMatchesTheCommands(t *testing.T) {
	const path = "../../docs/reference.md"
	root := newRootCommand(&factory{console: newConsole(nil, io.Discard, io.Discard)})
	var page strings.Builder
	fmt.Fprintf(&page, "%s```\n%s```\n", referenceIntroduction, root.PersistentFlags().FlagUsages())
	describeCommand(&page, root)

	if *update {
		testenv.Must(t, os.WriteFile(path, []byte(page.String()), 0o644))
	}
	written, err := os.ReadFile(path)
	testenv.Must(t, err)
	if strings.ReplaceAll(string(written), "\r", "") != page.String() {
		t.Error("docs/reference.md is out of date; run `go test ./internal/cli -update`")
	}
}
