// Command standalone is the runner without the client: the small static program
// that sortie delivers to remote hosts.
package main

import (
	"os"

	_ "golang.org/x/crypto/x509roots/fallback" // for an image that has no certificates

	"github.com/sortie/sortie/internal/runner"
)

// Its first argument is process.RunnerVerb, so that it is called just as the client is.
func main() { os.Exit(runner.Main(os.Args[min(2, len(os.Args)):])) }
