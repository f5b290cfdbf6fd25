//go:build release

package runnerbuild

import "embed"

// builtIn is what Pack wrote. It stays on disk, unread, until a runner is needed.
//
//go:embed packed
var builtIn embed.FS

// source is empty: a release never compiles, and is 3 MB smaller without it.
var source embed.FS
