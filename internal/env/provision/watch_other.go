//go:build !linux && !darwin

package provision

func startWatch(string) watch { return blindWatch{} }
