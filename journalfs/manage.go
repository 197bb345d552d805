package journalfs

import "context"

// MarkForRebuild has a projection rebuilt from the beginning the next time that any program runs it.
// Until then its state stays, and [Journal.Status] says that it needs a rebuild. Unlike
// [Journal.Rebuild], it needs only the name. Effects outside the store that no Reset undoes happen again.
//
// It fails with [ErrNotFound] for a projection that has never run, and with [ErrTrimmed] if entries
// are missing and the projection lacks SkipTrimmed.
func (j *Journal) MarkForRebuild(ctx context.Context, name string) error {
	return j.projections.MarkForRebuild(ctx, name)
}
