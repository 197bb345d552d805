package persist

import "github.com/fsjournal/fsjournal/internal/store"

func init() { store.Of = func(db any) *store.Store { return db.(*DB).store } }
