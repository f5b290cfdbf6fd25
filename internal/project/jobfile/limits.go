package jobfile

import "time"

// The targets file spells its limits as a job file does.

// WholeNumber returns a parser of the whole numbers from least to most.
func WholeNumber(least, most int) func(string) (int, error) { return wholeNumber(least, most) }

// ParseTimeLimit reads a time of a second or more.
func ParseTimeLimit(s string) (time.Duration, error) { return parseLimit(s) }
