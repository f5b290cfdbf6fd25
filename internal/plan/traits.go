package plan

// These follow from a target's traits.

// HasRemoteFolder reports whether the store is a folder that the user's machine reaches only through the platform.
func (t Traits) HasRemoteFolder() bool { return t.PlatformStartsNodes && !t.DiskDiesWithRun }

// HidesNodes reports whether the user's machine has no way to a run's nodes.
func (t Traits) HidesNodes() bool { return t.PlatformStartsNodes && !t.PlatformForwards }
