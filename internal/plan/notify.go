package plan

// Notify says who is told of a run's end.
type Notify struct {
	// Webhook is set if a notice is posted. Its URL is a secret, and is never in a plan.
	Webhook bool `json:"webhook,omitempty"`
	// Mail is the address to which the platform itself writes.
	Mail string `json:"mail,omitempty"`
	// Setting is what the job gave, unless that was a URL: an address, ${NAME} or "none". A rerun starts from it.
	Setting string `json:"setting,omitempty"`
	// URL is the webhook that the job gave. The check takes it out, and it is never stored.
	URL string `json:"-"`
}

// Notifies reports whether a notice is posted at the run's end. A trial's end is only part of its sweep's.
func (p *Plan) Notifies() bool { return p.Notify.Webhook && !p.IsTrial() }
