// Package browser drives Chromium as a user would, for the tests that have the tag e2e.
package browser
