package replica

import "github.com/fsjournal/fsjournal/internal/syncnames"

func init() { settleTime = 0 }

// AddWriters makes a key's record claim, in memory, that more stores have written it.
func (r *Replica) AddWriters(class, key string, count int) {
	rec := r.records[syncnames.Of(class, key)]
	for range count {
		rec.vector = append(rec.vector, dot{r.begin(dot{}), 1})
	}
}
