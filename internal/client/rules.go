package client

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/sortie/sortie/internal/client/config"
	"github.com/sortie/sortie/internal/diagnose"
	"github.com/sortie/sortie/internal/lib/text"
)

// LoadRules returns the user's own rules for diagnoses, and the errors of the files that cannot be used.
func LoadRules(home config.Home) ([]diagnose.Rule, error) {
	entries, _ := os.ReadDir(home.RulesDir()) // Most users have none.
	var rules []diagnose.Rule
	var errs []error
	for _, entry := range entries {
		name := entry.Name()
		isYAML := strings.HasSuffix(name, ".yaml") || strings.HasSuffix(name, ".yml")
		if !isYAML || strings.HasPrefix(name, ".") {
			continue
		}
		own, err := readRules(filepath.Join(home.RulesDir(), name))
		if err != nil {
			errs = append(errs, err)
			continue
		}
		rules = append(rules, own...)
	}
	return rules, errors.Join(errs...)
}

func readRules(file string) ([]diagnose.Rule, error) {
	data, err := text.ReadFile(file, 1<<20)
	if err != nil {
		return nil, err
	}
	content, err := text.DecodeStrictly(file, data)
	if err != nil {
		return nil, err
	}
	return diagnose.ParseRules(file, []byte(content))
}
