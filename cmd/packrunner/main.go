// Command release makes what a release needs besides the source: the runners to build in,
// and the shell completions. GoReleaser runs it first, at the top of the repository.
package main

import (
	"context"
	"errors"
	"log"
	"os"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/client/runnerbuild"
)

func main() {
	if err := errors.Join(runnerbuild.Pack(context.Background(), "internal/client/runnerbuild"), writeCompletions("completions")); err != nil {
		log.Fatal(err)
	}
}

// writeCompletions writes what `sortie completion` prints. The scripts ask the program for every word, so they need only its name.
func writeCompletions(dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	root := &cobra.Command{Use: "sortie"}
	return errors.Join(
		root.GenBashCompletionFileV2(dir+"/sortie.bash", true),
		root.GenZshCompletionFile(dir+"/sortie.zsh"),
		root.GenFishCompletionFile(dir+"/sortie.fish", true),
		root.GenPowerShellCompletionFileWithDesc(dir+"/sortie.ps1"),
	)
}
