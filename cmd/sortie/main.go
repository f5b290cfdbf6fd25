// Command sortie takes a training job to wherever the compute is, and brings the results back.
package main

import (
	"os"

	"github.com/sortie/sortie/internal/cli"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/runner"
)

func main() {
	args := os.Args[1:]
	if len(args) > 0 && args[0] == process.RunnerVerb {
		os.Exit(runner.Main(args[1:]))
	}
	os.Exit(cli.Main(args, os.Stdin, os.Stdout, os.Stderr))
}
