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
}

// CheckOptions configures [Check].
type CheckOptions struct {
	// Repair moves damaged files into .fsjournal/aside. It deletes nothing. A key
	// falls back to its previous version, or is absent.
	Repair bool
	// Progress hears of the bytes read so far. The total is -1.
	Progress Progress
}

// Check reads every file of a store, which may be in use or too damaged to open,
// and returns what it finds in order of the paths. Without a repair it changes
// nothing. It cannot judge text and bytes: any content is a valid edit by hand.
func Check(ctx context.Context, dir string, opts *CheckOptions) ([]Finding, error) {
	opts = cmp.Or(opts, new(CheckOptions))
	found, err := check.Run(ctx, dir, opts.Repair, opts.Progress)
	var findings []Finding
	for _, f := range found {
		findings = append(findings, Finding(f))
	}
	return findings, err
}
