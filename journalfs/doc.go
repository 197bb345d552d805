// Package journalfs is an activity journal kept in a [persist.DB].
//
// An activity is a fact: a member did something, perhaps to an object, at some
// time. The journal counts each one once, by its key, and gives it a position
// that never changes. This holds among any number of goroutines and processes.
//
// An entry that was acknowledged survives a power cut. After any failure the
// same call may simply be made again. An entry that cannot be read is a
// [DamageError]; it is never skipped.
//
// Entries are stored as JSON Lines, and written only through the store's public API.
package journalfs
