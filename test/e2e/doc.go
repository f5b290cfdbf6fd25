// Package e2e tests the built program as users run it: on this machine, and
// against the real sshd and Slurm of package rig.
package e2e
