//go:build e2e && linux && !prerelease

package e2e

// releaseKinds pass the suite only before a release, for the time that it takes.
var releaseKinds []string
