// Package internal holds the runner's source, so that a client built by a plain
// `go install` can compile a runner for any remote host. It lies here because
// a package cannot embed what is above its own folder.
package internal

import "embed"

// RunnerSource has every package that the runner imports; a test in runnerbin checks that.
//
//go:embed atomicfile/*.go backend/*.go backend/proc/*.go backend/slurm/*.go backoff/*.go gpu/*.go
//go:embed journal/*.go mirror/*.go plan/*.go problem/*.go process/*.go remote/*.go remote/*.sh run/*.go
//go:embed runner/*.go runner/*/*.go shell/*.go shell/*.sh snapshot/*.go store/*.go store/dir/*.go
//go:embed cache/*.go container/*.go display/*.go input/*.go secret/*.go supply/*.go supply/*.sh
//go:embed target/*.go text/*.go units/*.go
var RunnerSource embed.FS
