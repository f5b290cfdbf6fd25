package why

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/diagnose"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/run"
)

const versionConflict = "python-version-conflict"

// A Success is the job's last run that succeeded.
type Success struct {
	Packages map[string]run.Packages
	// IsSameJob is set if its files and settings are those of the run that failed.
	IsSameJob bool
}

// A PackageChange is a package whose version differs between two runs. A version is empty where it was not installed.
type PackageChange struct{ Name, Was, Is string }

func (c PackageChange) String() string {
	switch {
	case c.Was == "":
		return c.Name + " " + c.Is + " is new"
	case c.Is == "":
		return c.Name + " " + c.Was + " is gone"
	}
	return c.Name + " was " + c.Was + " and is " + c.Is
}

// PackageChanges compares the roles that have a record in both runs. Packages that the diagnosis is about come first.
func PackageChanges(before, after map[string]run.Packages, d diagnose.Diagnosis) (changes []PackageChange) {
	for role, now := range after {
		then, isRecorded := before[role]
		if !isRecorded {
			continue
		}
		for _, name := range Differing(then.Versions, now.Versions) {
			changes = append(changes, PackageChange{Name: name, Was: then.Versions[name], Is: now.Versions[name]})
		}
	}
	involved := involvedPackages(d)
	rank := func(c PackageChange) int {
		if slices.Contains(involved, c.Name) {
			return 0
		}
		return 1
	}
	slices.SortFunc(changes, func(a, b PackageChange) int {
		return cmp.Or(rank(a)-rank(b), strings.Compare(a.String(), b.String()))
	})
	return slices.Compact(changes)
}

// Versions returns the packages of all roles in one table. If their records are several, a name starts with its role.
func Versions(byRole map[string]run.Packages) map[string]string {
	all := map[string]string{}
	for role, packages := range byRole {
		for name, version := range packages.Versions {
			if len(byRole) > 1 {
				name = role + ": " + name
			}
			all[name] = version
		}
	}
	return all
}

// involvedPackages names those that an error went through, and the one that lacks what was asked of it.
func involvedPackages(d diagnose.Diagnosis) (names []string) {
	for _, module := range append(slices.Clone(d.Calls.Packages), d.Values["owner"], d.Values["module"]) {
		top, _, _ := strings.Cut(module, ".")
		name := strings.ToLower(nameSeparator().ReplaceAllString(cmp.Or(packageOf[top], top), "-"))
		if name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// weighVersions names the versions of the packages that an error is about, and what they were when the job worked.
func (c Case) weighVersions(d *diagnose.Diagnosis) {
	if d.Cause != versionConflict && d.Cause != diagnose.UserException || c.Packages == nil {
		return
	}
	role, _ := c.role(d)
	now := c.Packages()[role.Name]
	if !describes(now, d.Calls.Folder) {
		return
	}

	involved := involvedPackages(*d)
	var installed []string
	for _, name := range involved {
		if version := now.Versions[name]; version != "" {
			installed = append(installed, name+" "+version)
		}
	}
	if installed != nil {
		d.Summary += " (" + strings.Join(installed, ", ") + ")"
	}
	if success := c.LastSuccess(); success != nil {
		c.blameChange(d, success, involved)
	}
}

// describes reports whether a record is of the environment that has a folder. A job's own script may enter another.
func describes(record run.Packages, folder string) bool {
	// Links may lead to one environment by several paths, so only its name is compared.
	environment := func(folder string) string { return path.Base(path.Join(folder, "../../..")) }
	return folder == "" || slices.ContainsFunc(record.Folders, func(f string) bool { return environment(f) == environment(folder) })
}

// blameChange advises going back to the versions that worked, if the error is one of versions or nothing else has changed.
func (c Case) blameChange(d *diagnose.Diagnosis, success *Success, involved []string) {
	var pins, involvedPins []string
	for _, change := range PackageChanges(success.Packages, c.Packages(), *d) {
		if change.Was == "" || change.Name == "python" || strings.HasPrefix(change.Name, "R:") {
			continue
		}
		pins = append(pins, change.Name+"=="+change.Was)
		if slices.Contains(involved, change.Name) {
			involvedPins = append(involvedPins, change.Name+"=="+change.Was)
		}
	}
	if pins == nil || d.Cause != versionConflict && (!success.IsSameJob || involvedPins == nil) {
		return
	}
	d.Cause = versionConflict
	d.Fix = fmt.Sprintf("go back to what worked: pin %s in the file under `environment`", text.Some(pins, 5))
}

// nameTheList makes advice about "the file under `environment`" fit the job: it names that file, or says that there is none.
func (c Case) nameTheList(d *diagnose.Diagnosis) {
	const general = "in the file under `environment`"
	role, _ := c.role(d)
	place := "in the environment that the job uses"
	if file := cmp.Or(role.Environment.Requirements, role.Environment.Pyproject, role.Environment.Conda); file != "" {
		place = "in " + file
	} else if role.Image != nil {
		place = "in the image, or in a file named by `environment: {requirements: ...}`"
	}
	d.Fix = strings.Replace(d.Fix, general, place, 1)
}
