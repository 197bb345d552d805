// Package persist stores values under keys as plain files, which are only ever added.
//
// The key "Help/Editing" of the class "pages" lives in files like
//
//	dir/pages/Help/Editing.20270102T150100_000000000Z.txt
//
// of which the newest wins. Overwriting, deleting and renaming add files; only
// GC and [DB.Purge] remove them.
//
// A write that has returned survives a power cut, and is seen at once by every
// goroutine and process that has the directory open. One that failed or was cut
// off is whole or absent, and so is a [Batch]. No reader is shown what a power
// cut could still take back. Reads wait for no write, and a write without
// conditions waits only for other commits, and for a transaction that it would starve. A
// process that is paused inside a commit holds up writers until their contexts end.
//
// The files are the truth: a version that a person adds, edits or removes is
// seen within two seconds. Names that are not the store's are left alone.
//
// All methods are safe for concurrent use. An iterator stops after an error.
package persist
