package secret

import (
	"strings"

	"github.com/sortie/sortie/internal/text"
)

var (
	// knownKey matches the keys whose issuers mark them: Hugging Face, OpenAI and its like, GitHub,
	// GitLab, Slack, AWS, Google, Weights & Biases, PyPI, any JSON web token, and a PEM private key.
	knownKey = text.Pattern(`\b(hf_[A-Za-z0-9]{30,}|sk-(ant-|proj-)[\w-]{20,}|sk-[A-Za-z0-9]{32,}|gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}|` +
		`glpat-[\w-]{20,}|xox[abpr]-[\w-]{20,}|hooks\.slack\.com/services/[\w/]+|A[KS]IA[A-Z0-9]{16}|AIza[\w-]{35}|ya29\.[\w.-]{20,}|` +
		`wandb_v1_\w{30,}|pypi-AgE[\w-]{30,}|eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,})|` +
		`-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]{40,}?-----END [A-Z ]*PRIVATE KEY-----`)
	urlPassword = text.Pattern(`(\w://[^\s/:@]*:)([^\s/@$*{][^\s/@]*)@`)

	passwordName = text.Pattern(`(?i)(password|passwd|passphrase|(^|[_-])(secret|secret[_-]?key|api[_-]?key|access[_-]?key|private[_-]?key))([_-]?\d+)?$`)
	tokenName    = text.Pattern(`(?i)(^|[_-])(token|authtoken|pass|pat|auth|authorization|credentials?|webhook([_-]url)?|connection[_-]string)([_-]?\d+)?$`)
	keyName      = text.Pattern(`(?i)(^|[_-])key([_-]?\d+)?$`)

	// setting matches the values that no credential has: a switch, a small number, a path, and a tokenizer's special token.
	setting = text.Pattern(`(?i)^(true|false|yes|no|on|off|none|null|auto|\d{1,5}|(~|\.{1,2})/.*|/[\w.-]*(/[a-z0-9_.-]+)+|[\w./-]+\.(json|pem|txt|ya?ml|key)|<.*>|\[.*\])$`)
)

// IsCredential reports whether a variable looks like one, by its name or by its value.
// It must be fairly sure, since a secret's value is masked wherever the job prints it.
func IsCredential(name, value string) bool {
	value = strings.TrimSpace(value)
	return knownKey().MatchString(value) || urlPassword().MatchString(value) || isNamedCredential(name, value)
}

func isNamedCredential(name, value string) bool {
	switch {
	case len(value) < 4 || setting().MatchString(value):
		return false
	case passwordName().MatchString(name):
		return true
	case tokenName().MatchString(name):
		return len(value) >= 8
	}
	// Most variables that end in KEY name a column or a metric.
	return keyName().MatchString(name) && len(value) >= 16 && hasDigit(value) && !strings.ContainsAny(value, "/ ")
}

func hasDigit(s string) bool { return strings.ContainsAny(s, "0123456789") }
