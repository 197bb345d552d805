package persist

import (
	"cmp"
	"context"

	"github.com/fsjournal/fsjournal/internal/check"
)

// Finding is something that [Check] has to say about a path.
type Finding struct {
	Path    string
	Damage  bool // as opposed to something that is only odd, such as a foreign file
	Problem string
	Advice  string
	MovedTo string // where a repair has put it
	Outcome string // what that means for a version's key, or where the version was restored from
}

// CheckOptions configures [Check].
type CheckOptions struct {
	// Repair moves damaged files into .fsjournal/aside. It deletes nothing. A key
	// falls back to its previous version, or is absent, as the finding's Outcome says.
	Repair bool
	// From is a backup. With it, a repair replaces each damaged version with the backup's
	// copy, and leaves a version in place unless that copy is sound and the same.
	From string
	// Unverified, unless nil, hears of each version that no checksum covers, such as
	// one that was edited, or copied without its extended attribute.
	Unverified func(path string)
	// Progress hears of the bytes read so far. The total is -1.
	Progress Progress
}

// Check reads every file of a store, which may be in use or too damaged to open,
// and returns what it finds in order of the paths. Without a repair it changes
// nothing. In a backup, a file that is missing or has changed is damage too.
// In the folder of a continuous backup, it verifies every archive.
func Check(ctx context.Context, dir string, opts *CheckOptions) ([]Finding, error) {
	opts = cmp.Or(opts, new(CheckOptions))
	found, err := check.Run(ctx, dir, check.Options{Repair: opts.Repair, From: opts.From, Unverified: opts.Unverified, Progress: opts.Progress})
	var findings []Finding
	for _, f := range found {
		findings = append(findings, Finding(f))
	}
	return findings, err
}
