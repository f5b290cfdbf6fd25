//go:build !release

package runnerbin

import "embed"

// builtIn is empty: only a release has runners built in.
var builtIn embed.FS
