// Package fault marks the calls to a store and a backend, so that a test can make any one of them fail.
//
// Only a program built with the tag "faults" can be told to. In any other, the marks do nothing.
package fault

// The variables that direct such a program.
const (
	// DirVariable names a folder. Each call is added to the file Calls in it, and Struck appears once the fault has.
	DirVariable = "FAULT_DIR"
	// CallVariable holds a line of Calls, and KindVariable the Kind of fault for that call.
	CallVariable = "FAULT_CALL"
	KindVariable = "FAULT_KIND"
)

// The files in that folder.
const (
	Calls  = "calls"
	Struck = "struck"
)

// A Kind is what befalls a call.
type Kind string

// The kinds. Only a write has an "after": it takes effect, and its caller never learns so.
const (
	ErrorBefore Kind = "error before"
	CrashBefore Kind = "crash before"
	ErrorAfter  Kind = "error after"
	CrashAfter  Kind = "crash after"
)
