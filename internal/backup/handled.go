package backup

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// This file names what people and their tools have done to an archive.

const adviceRepacked = "if another program has packed it again, unpack it into an empty folder, and restore from that"

// wrapping is a format that an archive is often put into.
type wrapping struct{ magic, suffix, done, undo string }

var wrappings = []wrapping{
	{"\x1f\x8b", ".gz", "compressed with gzip", "gzip -dc"},
	{"\x28\xb5\x2f\xfd", ".zst", "compressed with zstd", "zstd -dc"},
	{"\xfd7zXZ\x00", ".xz", "compressed with xz", "xz -dc"},
	{"BZh", ".bz2", "compressed with bzip2", "bzip2 -dc"},
	{"\x04\x22\x4d\x18", ".lz4", "compressed with lz4", "lz4 -dc"},
	{"PK\x03\x04", ".zip", "compressed with zip", "unzip -p"},
	{"age-encryption.org/", ".age", "encrypted with age", "age -d"},
	{"-----BEGIN AGE", ".age", "encrypted with age", "age -d"},
	{"-----BEGIN PGP", ".gpg", "encrypted with GnuPG", "gpg -d"},
}

// explainStart says why some input does not begin as an archive does.
func explainStart(start []byte, isTar bool) error {
	if isTar {
		return errors.New("it is a tar file, but does not begin as one from 'fsjournal backup' does; " + adviceRepacked)
	}
	for _, w := range wrappings {
		if bytes.HasPrefix(start, []byte(w.magic)) {
			return fmt.Errorf("it is %s; pipe it through '%s' into 'fsjournal restore -'", w.done, w.undo)
		}
	}
	if slices.ContainsFunc([]string{"\xff\xfe", "\xfe\xff", "\xef\xbb\xbf"}, func(mark string) bool { return bytes.HasPrefix(start, []byte(mark)) }) {
		return errors.New("it has been saved as text, which cannot be undone; in Windows PowerShell, redirect the backup with 'cmd /c'")
	}
	if at := bytes.Index(start, []byte(filepath.ToSlash(formatMember)+"\x00")); at > 0 {
		return fmt.Errorf("%.40q comes before the archive, as when a login prints a greeting; remove those %d bytes", start[:at], at)
	} else if at == 0 && len(start) < tarBlock {
		return errCutOff
	}
	return errors.New("it does not begin as an archive from 'fsjournal backup' does; if it is compressed or encrypted, undo that first")
}

// findWrapped returns an error that names the newest archive which a folder has only in compressed
// or encrypted form, and that archive's state.
func (f archiveFolder) findWrapped(states []state, others []string) (newest state, err error) {
	for _, file := range others {
		i := slices.IndexFunc(wrappings, func(w wrapping) bool { return strings.HasSuffix(file, w.suffix) })
		name, _, _ := strings.Cut(file, ".")
		s, ok := parseState(name)
		if i >= 0 && ok && s.number > newest.number && !slices.ContainsFunc(states, func(other state) bool { return other.name == name }) {
			newest, err = s, fmt.Errorf("%s is %s; undo that for all archives in the folder", f.path(file), wrappings[i].done)
		}
	}
	return newest, err
}
