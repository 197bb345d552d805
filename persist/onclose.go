package persist

// OnClose has [DB.Close] call fn first, on its own caller's goroutine, while the store still
// works. Close returns fn's error, and fn must not call Close. Once Close has begun, OnClose
// fails with [ErrClosed].
func (db *DB) OnClose(fn func() error) error { return db.store.OnClose(fn) }
