//go:build linux || freebsd || openbsd

package vfs

import (
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
	"golang.org/x/text/unicode/norm"
)

// Spelling lists the parent only if it folds names, which shows in another
// spelling of the name being found as well.
func (o osFS) Spelling(path string) (string, error) {
	dir, name := filepath.Split(path)
	others := []string{strings.ToUpper(name), strings.ToLower(name), norm.NFC.String(name), norm.NFD.String(name)}
	if !slices.ContainsFunc(others, func(other string) bool {
		return other != name && unix.Access(dir+other, unix.F_OK) == nil
	}) {
		return name, nil
	}
	stored := ""
	err := o.List(dir, func(listed string, _ Kind) {
		if listed == name || stored != name && strings.EqualFold(norm.NFD.String(listed), norm.NFD.String(name)) {
			stored = listed
		}
	})
	return strings.Clone(stored), err
}
