//go:build !linux && !darwin

package supply

func startWatch(string) watch { return blindWatch{} }
