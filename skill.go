package sortie

import _ "embed" // It is needed for the directive below.

// Skill is the file that `sortie skill` prints for coding agents.
//
//go:embed skills/sortie/SKILL.md
var Skill string
