// Package googletest sets Google's backends up against a simulator in memory, for their quick tests.
package googletest
