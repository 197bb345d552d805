package persist

import (
	"bytes"
	"encoding/json"
	"io"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/internal/store"
)

// A WriteOption is a condition on a write, or chooses its format.
type WriteOption func(*writeOptions)

type writeOptions struct {
	expect []Version // each must be the key's state; the zero Version is absence
	ext    *string
	ttl    *time.Duration
	keep   *Object // the value whose format to keep, if that suits the new one

	movedTo     *string // see [store.MovedTo]
	deferred    bool
	speculative bool // see [store.Speculative]
	useReserve  bool
	held        store.Locks
}

// noOptions is shared by all writes without options, and never changed.
var noOptions writeOptions

func optionsOf(opts []WriteOption) *writeOptions {
	if len(opts) == 0 {
		return &noOptions
	}
	set := new(writeOptions)
	for _, opt := range opts {
		opt(set)
	}
	return set
}

// IfAbsent fails the write with a [ConflictError] if the key has a value.
func IfAbsent() WriteOption { return IfVersion(Version{}) }

// IfVersion fails the write with a [ConflictError] unless v is the key's newest
// version. A Version without a time, such as an absent [Object]'s, means absent.
// An edit of the file by hand since v was read is a conflict too.
func IfVersion(v Version) WriteOption {
	return func(o *writeOptions) { o.expect = append(o.expect, v) }
}

// Ext sets the file's extension: 1 to 16 of a-z and 0-9. Text, bytes and streams
// are stored as they are under any. For other values it must be "json" or
// "msgpack", and chooses that format.
func Ext(ext string) WriteOption { return func(o *writeOptions) { o.ext = &ext } }

// TTL makes the key expire this long after the write, or sooner if its class's expiry
// says so. It then reads as deleted. The file's name shows the lifetime, as in
// "cart.20270102T143605_123456789Z+12h.json".
//
// A later Store without a TTL removes the expiry. [DB.Update] and [DB.Rename] keep the
// deadline; pass TTL(0) to Update to remove it.
func TTL(ttl time.Duration) WriteOption { return func(o *writeOptions) { o.ttl = &ttl } }

// Deferred lets a store, a delete or a rename return before its files exist. The write is as durable, and as
// visible to every process, as any other. Its files follow within about a second, and are never made if
// retention has given them up by then. That makes keys that change often, or live briefly, much cheaper.
//
// Until then the folder shows the key's earlier file. A value over 128 KiB gets its file at once.
func Deferred() WriteOption { return setDeferred }

func setDeferred(o *writeOptions) { o.deferred = true }

func keepFormat(old Object) WriteOption { return func(o *writeOptions) { o.keep = &old } }

// MaxBatch is the most operations that a [Batch] may have.
const MaxBatch = 1_000_000

// Batch is writes that [DB.Commit] makes all or not at all, in any classes. They
// happen in order, so a condition sees the operations before it.
//
// The zero Batch is ready to use. It is not safe for concurrent use.
type Batch struct {
	requests []request
}

// request is an operation as the caller gave it.
type request struct {
	kind           store.OpKind
	class, key, to string
	value          any
	*writeOptions
}

// Store adds a [DB.Store]. Bytes are copied now; any other value is read by
// Commit, and must not change until then. Committing again rewinds a reader, and
// fails if that cannot seek.
func (b *Batch) Store(class, key string, value any, opts ...WriteOption) {
	switch v := value.(type) {
	case []byte:
		value = bytes.Clone(v)
	case json.RawMessage:
		value = slices.Clone(v)
	case io.Reader:
		value = &store.Rewindable{Source: v}
	}
	b.requests = append(b.requests, request{kind: store.OpStore, class: class, key: key, value: value, writeOptions: optionsOf(opts)})
}

// Delete adds a [DB.Delete], except that an absent key is no error. Its Version
// then has no time.
func (b *Batch) Delete(class, key string, opts ...WriteOption) {
	b.requests = append(b.requests, request{kind: store.OpDelete, class: class, key: key, writeOptions: optionsOf(opts)})
}

// Rename adds a [DB.Rename].
func (b *Batch) Rename(class, from, to string, opts ...WriteOption) {
	b.requests = append(b.requests, request{kind: store.OpRename, class: class, key: from, to: to, writeOptions: optionsOf(opts)})
}

// Check adds conditions on a key that is not written. Its Version is the key's
// newest, which has no time if the key is absent.
func (b *Batch) Check(class, key string, opts ...WriteOption) {
	b.requests = append(b.requests, request{kind: store.OpCheck, class: class, key: key, writeOptions: optionsOf(opts)})
}

// Append adds the operations of another batch, which may be nil.
func (b *Batch) Append(other *Batch) {
	if other != nil {
		b.requests = append(b.requests, other.requests...)
	}
}

// Len returns the number of operations.
func (b *Batch) Len() int {
	if b == nil {
		return 0
	}
	return len(b.requests)
}

// UseReserve lets a write, and the rest of its batch, use the space that the store
// keeps in reserve for a full disk. It is for steps towards freeing space, such as
// taking a job or replacing a value with a smaller one. Deletes do not need it.
// A reader that is stored in this way must be able to seek.
func UseReserve() WriteOption { return func(o *writeOptions) { o.useReserve = true } }

// Holding says that the caller holds a lock, so that this write, and the rest of its batch or
// transaction, does not wait for it.
func Holding(l *Lock) WriteOption { return func(o *writeOptions) { o.held = append(o.held, l.held) } }

// addHeld adds the locks that the batch's writes name.
func (b *Batch) addHeld(held store.Locks) store.Locks {
	for i := range b.requests {
		for _, l := range b.requests[i].held {
			if !slices.Contains(held, l) {
				held = append(held, l)
			}
		}
	}
	return held
}
