package api

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
)

// maxErrorSize bounds what is read of a refusal, which may be a proxy's whole page.
const maxErrorSize = 1 << 20

// An Error is Google's refusal of a call.
type Error struct {
	// Code is the HTTP status.
	Code    int
	Message string
	// Reasons are Google's names for the cause, such as SERVICE_DISABLED.
	Reasons []string
	// Body is the whole answer, which need not be JSON.
	Body string
}

func (e *Error) Error() string {
	return fmt.Sprintf("Google answered %d: %s", e.Code, cmp.Or(e.Message, e.Body))
}

// NewError reads a refusal from its status and its body.
func NewError(code int, body []byte) *Error {
	refusal := &Error{Code: code, Body: string(body)}

	// A server of tokens gives only a word.
	var ofToken struct{ Error string }
	if json.Unmarshal(body, &ofToken) == nil {
		refusal.addReason(ofToken.Error)
		return refusal
	}

	var ofAPI struct {
		Error struct {
			Message, Status string
			// Older APIs have the first of these, and newer ones the second.
			Errors, Details []struct{ Reason string }
		}
	}
	_ = json.Unmarshal(body, &ofAPI) // What is not JSON stays in Body.
	refusal.Message = ofAPI.Error.Message
	refusal.addReason(ofAPI.Error.Status)
	for _, detail := range slices.Concat(ofAPI.Error.Errors, ofAPI.Error.Details) {
		refusal.addReason(detail.Reason)
	}
	return refusal
}

func (e *Error) addReason(reason string) {
	if reason != "" && !slices.Contains(e.Reasons, reason) {
		e.Reasons = append(e.Reasons, reason)
	}
}
