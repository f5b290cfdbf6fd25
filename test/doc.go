// Package test holds the rules that the whole repository keeps to. Its folders hold the end-to-end tests, and what tests share.
package test
