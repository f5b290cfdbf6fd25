// Package sortie holds the runner's source, so that a client built by a plain
// `go install` can compile a runner for any remote host. It lies here because
// a package cannot embed what is above its own folder. The program is cmd/sortie.
package sortie

import "embed"

// RunnerSource has every package that the runner imports; a test in runnerbin checks that.
//
//go:embed go.mod go.sum
//go:embed internal/archive/*.go internal/atomicfile/*.go internal/backoff/*.go internal/cache/*.go internal/container/*.go
//go:embed internal/backend/*.go internal/backend/gce internal/backend/proc internal/backend/slurm/*.go internal/backend/vertex
//go:embed internal/diagnose/*.go internal/diagnose/rules internal/display/*.go internal/door/*.go internal/google internal/gpu/*.go internal/input/*.go internal/journal/*.go internal/metrics/*.go internal/mirror/*.go
//go:embed internal/plan/*.go internal/problem/*.go internal/process/*.go internal/remote internal/rooted internal/run/*.go internal/runner
//go:embed internal/search/*.go internal/secret/*.go internal/shell internal/snapshot/*.go internal/store/*.go internal/store/dir internal/store/gcs
//go:embed internal/fault/*.go internal/supply internal/target/*.go internal/text/*.go internal/units/*.go internal/save/*.go internal/workspace/*.go
var RunnerSource embed.FS
