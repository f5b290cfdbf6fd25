package plan

// A Launch says who chose the number of a role's processes. It is empty if nobody has.
type Launch string

// The kinds of launch.
const (
	// LaunchGiven means that the job, or its script, has said how many.
	LaunchGiven Launch = "given"
	// LaunchPerGPU means one for each GPU, also in a rerun that asks for another number of them.
	LaunchPerGPU Launch = "per-gpu"
	// LaunchOwn means that the one process on each node starts the ranks itself, as torchrun does.
	LaunchOwn Launch = "own"
)
