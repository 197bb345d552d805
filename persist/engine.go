package persist

import "github.com/fsjournal/fsjournal/internal/store"

func init() {
	store.Of = func(db any) *store.Store { return db.(*DB).store }
	store.MovedTo = func(key string) any { return WriteOption(func(o *writeOptions) { o.movedTo = &key }) }
	store.Speculative = WriteOption(func(o *writeOptions) { o.speculative = true })
}
