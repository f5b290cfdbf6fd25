package secret

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
)

// A Redactor hides credentials in what is shown of a run. They can be there if they were
// written into its code or its command, or if an earlier release stored them in its plan.
type Redactor struct{ known []string }

// NewRedactor returns one that also knows the credentials among the variables and in the commands of some plans.
func NewRedactor(plans ...*plan.Plan) Redactor {
	var values []string
	for _, p := range plans {
		envs := slices.Clone(p.Target.Setup.Envs)
		for _, role := range p.Roles {
			envs = append(envs, role.Setup.Envs...)
			values = append(values, assignedIn(role.Command.String())...)
			for _, step := range slices.Concat(p.Target.Setup.Steps, role.Setup.Steps) {
				values = append(values, assignedIn(string(step))...)
			}
		}
		for _, env := range envs {
			if value, isLiteral := env.LiteralValue(); isLiteral && IsCredential(env.Name, value) {
				values = append(values, value, string(env.Value))
			}
		}
	}
	return Redactor{known: formsOf(values)}
}

// assignment matches a name and its value, as a shell, a program, YAML or a command's flag has them.
var assignment = text.Pattern(`(?i)(--[\w-]*(?:key|token|secret|password) +|[\w-]*(?:key|token|secret|passw(?:or)?d)["']?\]? *[=:] *)` +
	`("[^"\n]*"|'[^'\n]*'|[^\s"',;&)]+)`)

// Text returns s with its credentials masked.
func (r Redactor) Text(s string) string {
	for _, form := range r.known {
		s = strings.ReplaceAll(s, form, mask)
	}
	s = webhook().ReplaceAllString(s, "${1}"+mask)
	s = knownKey().ReplaceAllLiteralString(s, mask)
	s = urlPassword().ReplaceAllString(s, "${1}"+mask+"@")
	for _, token := range tokensInURLs(s) {
		s = strings.ReplaceAll(s, token, mask)
	}
	return assignment().ReplaceAllStringFunc(s, func(match string) string {
		parts := assignment().FindStringSubmatch(match)
		if value := credentialOf(parts); value != "" {
			return parts[1] + strings.Replace(parts[2], value, mask, 1)
		}
		return match
	})
}

// HasCredential reports whether a command or a file seems to have one written into it.
func HasCredential(s string) bool { return Redactor{}.Text(s) != s }

// credentialOf returns the value of an assignment, or "" if that is no credential.
func credentialOf(parts []string) string {
	name := strings.Trim(parts[1], `-"']=: `)
	value := strings.Trim(parts[2], `"'`)
	isBare := value == parts[2]
	// A bare word without digits is more likely a program's variable than a key.
	isCode := strings.ContainsAny(value, "$([{") || (isBare && !hasDigit(value))
	if isCode || !isNamedCredential(name, value) {
		return ""
	}
	return value
}

func assignedIn(script string) (values []string) {
	for _, parts := range assignment().FindAllStringSubmatch(script, -1) {
		values = append(values, credentialOf(parts))
	}
	return values
}

// Redact returns a copy of what v's JSON holds, with every text in it masked.
func Redact[T any](r Redactor, v T) (redacted T, err error) {
	data, err := json.Marshal(v)
	if err != nil {
		return redacted, err
	}
	var tree any
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(&tree); err != nil {
		return redacted, err
	}
	data, err = json.Marshal(r.tree(tree))
	if err != nil {
		return redacted, err
	}
	err = json.Unmarshal(data, &redacted)
	return redacted, err
}

// tree masks the texts in decoded JSON, in place.
func (r Redactor) tree(node any) any {
	switch v := node.(type) {
	case string:
		return r.Text(v)
	case []any:
		for i := range v {
			v[i] = r.tree(v[i])
			// In a command's words, a flag and its value are apart.
			if i > 0 && isCredentialFlag(v[i-1], v[i]) {
				v[i] = mask
			}
		}
	case map[string]any:
		for key := range v {
			v[key] = r.tree(v[key])
		}
	}
	return node
}

// isCredentialFlag reports whether two neighbours in a JSON list are a flag and a credential for its value.
func isCredentialFlag(first, second any) bool {
	flag, _ := first.(string)
	value, _ := second.(string)
	return strings.HasPrefix(flag, "--") && isNamedCredential(flag, value)
}
