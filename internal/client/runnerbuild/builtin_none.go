//go:build !release

package runnerbuild

import (
	"embed"

	"github.com/sortie/sortie"
)

// builtIn is empty: only a release has runners built in.
var builtIn embed.FS

// source is what a runner is compiled from.
var source = sortie.RunnerSource
