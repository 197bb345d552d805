package persist_test

import (
	"fmt"

	"github.com/fsjournal/fsjournal/persist"
)

func ExampleDB_Changes() {
	db, _, done := tempStore(nil)
	defer done()

	var cursor persist.Cursor // the zero Cursor starts with the present state
	catchUp := func() {
		for set, err := range db.Changes(ctx, cursor, persist.ChangeQuery{Class: "orders"}) {
			if err != nil {
				fmt.Println(err) // after ErrCursorTooOld or ErrCursorDiverged, start from zero
				return
			}
			for _, change := range set.Changes {
				fmt.Println(change.Key, change.Ext)
			}
			cursor = set.Cursor // save cursor.String() to resume after a restart
		}
	}

	db.Store(ctx, "orders", "A17", "paid")
	catchUp()
	db.Store(ctx, "orders", "B4", "new")
	db.Delete(ctx, "orders", "A17")
	catchUp()
	// Output:
	// A17 txt
	// B4 txt
	// A17 deleted
}
