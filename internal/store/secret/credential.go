package secret

import (
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
)

var (
	// knownKey matches the keys whose issuers mark them: Hugging Face, OpenAI and its like, GitHub,
	// GitLab, Slack, AWS, Google, Weights & Biases, PyPI, any JSON web token, and a PEM private key.
	knownKey = text.Pattern(`\b(hf_[A-Za-z0-9]{30,}|sk-(ant-|proj-)[\w-]{20,}|sk-[A-Za-z0-9]{32,}|` +
		`gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}|` +
		`glpat-[\w-]{20,}|xox[abpr]-[\w-]{20,}|hooks\.slack\.com/services/[\w/]+|A[KS]IA[A-Z0-9]{16}|AIza[\w-]{35}|ya29\.[\w.-]{20,}|` +
		`wandb_v1_\w{30,}|pypi-AgE[\w-]{30,}|eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,})|` +
		`-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]{40,}?-----END [A-Z ]*PRIVATE KEY-----`)
	urlPassword = text.Pattern(`(\w://[^\s/:@]*:)([^\s/@$*{][^\s/@]*)@`)

	// webhook matches a URL that is given to sortie's own `notify`.
	webhook = text.Pattern(`(\bnotify["']?(?::\s*|[= ])["']?)https?://[^\s"',}]+`)

	// urlToken matches an address with a token for its user, or with a signature.
	urlToken = text.Pattern(`(?i)(https?://|://\S*[?&](?:sig|signature|x-amz-signature|x-goog-signature|token|access_token|api_?key)=)` +
		`([\w%+=.-]{16,})(@|&|\s|$)`)

	passwordName = text.Pattern(`(?i)(password|passwd|passphrase|(db|sql|pg|postgres|redis|smtp|mail|ftp|proxy|user|admin)_?(pass|pwd)|` +
		`(^|[_-])(secret|secret[_-]?key|api[_-]?keys?|access[_-]?key|private[_-]?key))([_-]?\d+)?$`)
	tokenName = text.Pattern(`(?i)(^|[_-])(token|authtoken|authorization|webhook([_-]url)?|connection[_-]string)([_-]?\d+)?$`)
	// vocabularyName matches the tokens of a language model.
	vocabularyName = text.Pattern(`(?i)(^|[_-])(eos|bos|eot|pad|unk|sep|cls|mask|start|end|stop|special|` +
		`image|placeholder|initializer|instance|class|trigger|max|min|num)[_-]token$`)
	// looseName matches the names that as often hold a metric, a pattern or a setting. Their value must also look random.
	looseName = text.Pattern(`(?i)(^|[_-])((keys?|pass|pwd|pat|auth|credentials?)([_-]?\d+)?|` +
		`(token|secret|password|api[_-]?key)[_-].+)$`)
	longRun = text.Pattern(`[A-Za-z0-9]{12,}`)

	// setting matches the values that no credential has: a switch, a small number, a path, and a tokenizer's special token.
	setting = text.Pattern(`(?i)^(true|false|yes|no|on|off|none|null|auto|\d{1,5}|(~|\.{1,2})/.*|` +
		`/[\w.-]*(/[a-z0-9_.-]+)+|[\w./-]+\.(json|pem|txt|ya?ml|key)|<.*>|\[.*\])$`)
)

// IsCredential reports whether a variable looks like one, by its name or by its value.
// It must be fairly sure, since a secret's value is masked wherever the job prints it.
func IsCredential(name, value string) bool {
	value = strings.TrimSpace(value)
	return IsMarked(value) || isNamedCredential(name, value)
}

// IsMarked reports whether a text holds a credential that can be told without its name.
func IsMarked(s string) bool {
	return knownKey().MatchString(s) || urlPassword().MatchString(s) || tokensInURLs(s) != nil
}

func tokensInURLs(s string) (tokens []string) {
	for _, m := range urlToken().FindAllStringSubmatch(s, -1) {
		isHost := strings.HasSuffix(m[1], "//") && m[3] != "@"
		if !isHost && hasDigit(m[2]) {
			tokens = append(tokens, m[2])
		}
	}
	return tokens
}

func isNamedCredential(name, value string) bool {
	switch {
	case len(value) < 4 || setting().MatchString(value):
		return false
	case passwordName().MatchString(name):
		return true
	case tokenName().MatchString(name):
		return len(value) >= 8 && !vocabularyName().MatchString(name)
	}
	return looseName().MatchString(name) && slices.ContainsFunc(longRun().FindAllString(value, -1), looksRandom)
}

func looksRandom(run string) bool { return hasDigit(run) && strings.Trim(run, "0123456789") != "" }

func hasDigit(s string) bool { return strings.ContainsAny(s, "0123456789") }
