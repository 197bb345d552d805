package persist

// LowOnSpace reports whether the disk is so full that half of the store's reserve is spent and
// cannot be made again. Writes may still succeed then, but they take the room that is needed
// to free space. See [UseReserve].
func (db *DB) LowOnSpace() bool { return db.store.LowOnSpace() }
