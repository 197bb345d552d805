package segment

import (
	"context"
	"time"

	"github.com/fsjournal/fsjournal/internal/store"
	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/persist"
)

// WithInFlight returns v with the appends that follow it and are waiting for their flush. Those may yet be
// lost, so the result serves only as the condition of another append. It must not be shared or searched by key.
func (k *Keyspace) WithInFlight(ctx context.Context, v *View) *View {
	for _, value := range store.Of(k.DB).InFlight(ctx, k.Class) {
		o := persist.Object{Data: value.Data}
		o.Version = persist.Version{Class: k.Class, Key: value.Name, Time: time.Unix(0, value.Time).UTC(), Ext: value.Ext}
		var next *View
		switch r := v.Newest(); {
		case !o.Exists():
		case r != nil && r.Key == o.Key && r.grewInto(o):
			next, _ = k.viewWith(v, o, r.first()-1, r)
		case o.Key == RecentKey(v.Last()+1):
			next, _ = k.viewWith(v, o, v.Last(), nil)
		}
		if next != nil { // damage is reported once it is visible
			v = next
		}
	}
	return v
}

// RecentAfter reports whether any of the recent entries after a position matches.
func (v *View) RecentAfter(position int64, matches func(*entry.Entry) bool) bool {
	for i := len(v.Recent) - 1; i >= 0 && v.Recent[i].Last() > position; i-- {
		for j, r := 0, v.Recent[i]; j < len(r.Entries); j++ {
			if r.Entries[j].Position > position && matches(&r.Entries[j]) {
				return true
			}
		}
	}
	return false
}
