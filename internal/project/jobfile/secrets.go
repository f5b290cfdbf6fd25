package jobfile

import (
	"cmp"
	"maps"
	"os"
	"slices"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/yamlfile"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store/secret"
)

// secretValue returns a variable's value, and whether that must not be stored:
// it looks like a credential, or some role calls it a secret.
func secretValue(p *plan.Plan, env plan.Env) (value string, isSecret bool) {
	value, isLiteral := env.LiteralValue()
	isDeclared := slices.ContainsFunc(p.Roles, func(r plan.Role) bool { return slices.Contains(r.Secrets, env.Name) })
	return value, isLiteral && value != "" && (isDeclared || secret.IsCredential(env.Name, value))
}

func holdsSecret(p *plan.Plan, envs []plan.Env) bool {
	return slices.ContainsFunc(envs, func(env plan.Env) bool {
		_, isSecret := secretValue(p, env)
		return isSecret
	})
}

// Private returns the absolute paths of the files that gave the job a secret. They are not sent.
func (j *Job) Private() []string {
	paths := text.Convert[string](j.Plan.SecretFiles)
	if j.Plan.SecretJobFile != "" {
		paths = append(paths, string(j.Plan.SecretJobFile))
	}
	return paths
}

// TakeSecrets returns the values of a plan's secrets, and leaves only their names in it. A value comes from the
// job's variables, else from a file that gave it to an earlier run, else from this shell, else from the target.
// found names the variables that became secrets for how they look.
func TakeSecrets(p *plan.Plan) (values secret.Values, found []string, problems problem.List) {
	var ofTarget map[string]string
	p.Target.Setup.Envs, ofTarget = splitSecrets(p, p.Target.Setup.Envs)

	values = secret.Values{}
	roles := slices.Clone(p.Roles)
	for i := range roles {
		role := &roles[i]
		var own map[string]string
		role.Setup.Envs, own = splitSecrets(p, role.Setup.Envs)
		found = append(found, declareSecrets(role, ofTarget, own)...)

		_, ofFiles := splitSecrets(p, envsInSecretFiles(p, role.Name))
		for _, name := range role.Secrets {
			value := cmp.Or(own[name], ofFiles[name], os.Getenv(name), ofTarget[name])
			if slices.Contains(role.TargetSecrets, name) {
				value = ofTarget[name]
			}
			if value == "" {
				problems.Add(problem.Errorf(problem.MissingSecret, "the secret %s is not set here", name).
					WithFix("run `export %s=...` in this shell first", name))
			}
			values.Set(role, name, value)
		}
	}
	p.Roles = roles

	slices.Sort(found)
	return values, slices.Compact(found), problems
}

// declareSecrets adds the names of the target's secrets and of the role's own to the role. It returns the new ones.
func declareSecrets(role *plan.Role, ofTarget, own map[string]string) (added []string) {
	names := slices.Concat(slices.Sorted(maps.Keys(ofTarget)), slices.Sorted(maps.Keys(own)))
	for _, name := range names {
		if slices.Contains(role.Secrets, name) {
			continue
		}
		added = append(added, name)
		role.Secrets = append(slices.Clip(role.Secrets), name)
		if own[name] == "" {
			role.TargetSecrets = append(slices.Clip(role.TargetSecrets), name)
		}
	}
	return added
}

// envsInSecretFiles returns a role's variables as they now are in the files that gave a plan its secrets.
// A file that has gone gives none, so its secrets are said to be missing.
func envsInSecretFiles(p *plan.Plan, role string) (envs []plan.Env) {
	if p.SecretJobFile != "" {
		envs = envsInJobFile(string(p.SecretJobFile), role)
	}
	for _, path := range p.SecretFiles {
		filed, _ := readEnvFile(string(path))
		envs = append(envs, filed...)
	}
	return envs
}

func envsInJobFile(path, role string) []plan.Env {
	file, err := yamlfile.Read(path)
	if err != nil {
		return nil
	}
	r := reader{job: &Job{Plan: &plan.Plan{}}}
	for _, d := range r.read(file.Root()) {
		if d.Name == role {
			return d.Setup.Envs
		}
	}
	return nil
}

// splitSecrets divides variables into those that may be stored and the values of the others.
func splitSecrets(p *plan.Plan, envs []plan.Env) (plain []plan.Env, secrets map[string]string) {
	secrets = map[string]string{}
	for _, env := range envs {
		if value, isSecret := secretValue(p, env); isSecret {
			secrets[env.Name] = value
		} else {
			plain = append(plain, env)
		}
	}
	return plain, secrets
}
