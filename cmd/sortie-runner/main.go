// Command sortie-runner is the runner without the client: the small static program
// that sortie delivers to remote hosts.
package main

import (
	"os"

	_ "golang.org/x/crypto/x509roots/fallback" // An image may have no certificates of its own.

	"github.com/sortie/sortie/internal/runner"
)

func main() {
	// The first argument is process.RunnerVerb, so that this program is called just as the client is.
	args := os.Args[min(2, len(os.Args)):]
	os.Exit(runner.Main(args))
}
