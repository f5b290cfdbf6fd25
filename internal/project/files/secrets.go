package files

import (
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
)

var (
	secretPath = text.Pattern(`(?i)(^|/)(` + strings.Join([]string{
		// Files of variables.
		`\.env([._-][^/]+)?|[^/]+\.env|\.envrc|\.Renviron`,
		// Private keys.
		`id_(rsa|dsa|ecdsa|ed25519)(_sk)?|[^/]+\.(p12|pfx)`,
		// Logins to package registries, git and databases.
		`[._]netrc|\.pypirc|\.npmrc|\.pgpass|\.my\.cnf|\.git-credentials`,
		// Logins to clouds and storage.
		`\.s3cfg|\.boto|\.vault-token|\.?rclone\.conf|\.aws/credentials|\.docker/config\.json|\.kube/config`,
		`credentials\.json|client_secret[^/]*\.json|application_default_credentials\.json|\.?secrets\.(ya?ml|toml|json)`,
		// Logins to services for machine learning.
		`\.comet\.config|\.?clearml\.conf|kaggle\.json|\.?huggingface/(token|stored_tokens)|\.dvc/config\.local`,
	}, "|") + `)$`)
	examplePath = text.Pattern(`(?i)(^|[/._-])(example|sample|template|dist)(\.env)?$`)
)

// IsSecretPath reports whether a path in the project is one at which some tool keeps credentials.
func IsSecretPath(rel string) bool {
	return secretPath().MatchString(rel) && !examplePath().MatchString(rel)
}

// SecretsLeftOut says that files stay behind for looking like secrets.
func SecretsLeftOut(names []string) problem.Problem {
	return problem.Warnf(problem.SecretLeftOut, "left out as secrets: %s", text.Some(names, 5)).
		WithFix("to send one, add a line `!%s` to %s; to silence this, add it without the !", names[0], ownIgnoreFile)
}
