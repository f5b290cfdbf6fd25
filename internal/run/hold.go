package run

import "github.com/sortie/sortie/internal/lib/text"

// A Guest asks a hold to start a run.
type Guest struct {
	// Runner is the path of the program that is to lead it, which may be newer than the hold's own.
	Runner text.Raw `json:"runner"`
}

// HoldAddresses say where a hold's leader listens. A connection carries nothing, and only makes it look at its guests.
type HoldAddresses struct {
	Addresses []string `json:"addresses"`
}

// Guests holds a Guest for each run that waits or runs in a hold, under that run's id.
func (f Folder) Guests() string { return f.Launch() + "/guests" }

// Guest is the key of one of those.
func (f Folder) Guest(id string) string { return f.Guests() + "/" + id }

// HoldAddresses holds the HoldAddresses, while a hold takes guests.
func (f Folder) HoldAddresses() string { return f.Launch() + "/hold" }

// HoldEnding holds the Reason for which a hold is stopping its guests.
func (f Folder) HoldEnding() string { return f.Launch() + "/ending" }

// Spare holds the code that a hold has unpacked ahead, for its next guest.
func (f Folder) Spare() string { return f.Launch() + "/spare" }

// AuthorizedKey exists if the ssh key of that name may come into the run's nodes.
func (f Folder) AuthorizedKey(name string) string { return f.Launch() + "/authorized/" + name }

// HoldEnded returns the outcome of a guest whose hold has ended before it, for this reason if that is known.
func HoldEnded(reason Reason) Outcome {
	switch reason {
	case "", ReasonExited:
		return Imposed(ReasonCancelled, "its hold has ended")
	case ReasonCancelled:
		return Imposed(reason, "its hold was cancelled")
	case ReasonTimeLimit:
		return Imposed(reason, "its hold has reached its time limit")
	}
	return Imposed(reason, "its hold has ended (%s)", reason)
}
