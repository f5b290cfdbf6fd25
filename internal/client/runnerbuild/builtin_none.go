//go:build !release

package runnerbuild

import "embed"

// builtIn is empty: only a release has runners built in.
var builtIn embed.FS
