// Package sortie holds the runner's source, so that a client built by a plain
// `go install` can compile a runner for any remote host. It lies here because
// a package cannot embed what is above its own folder. The program is cmd/sortie.
package sortie

import "embed"

// RunnerSource has the folders that the runner is built from. A test in runnerbuild checks that none is missing.
// The store and diagnose folders are named piece by piece, to leave their test data out of the program.
//
//go:embed go.mod go.sum cmd/sortie-runner
//go:embed internal/lib internal/plan internal/cloud internal/run internal/env internal/backend internal/target internal/runner
//go:embed internal/store/*.go internal/store/*/*.go internal/store/*/*.sh internal/diagnose/*.go internal/diagnose/why internal/diagnose/rules
var RunnerSource embed.FS
