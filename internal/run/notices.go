package run

// Webhook holds the URL to which the run's notices go, where the store is a folder. It
// outlasts the run's other secrets, and is deleted once the run's end has been dealt with.
func (f Folder) Webhook() string { return f.Launch() + "/webhook" }

// WebhookHash holds a hash of that URL, which shows whether two runs have the same.
func (f Folder) WebhookHash() string { return f.Launch() + "/webhook-hash" }

// Notices holds a claim for each notice, so that it is sent once.
func (f Folder) Notices() string { return f.Launch() + "/notices" }

// NoticeError holds why a notice could not be sent.
func (f Folder) NoticeError() string { return f.Launch() + "/notice-error" }
