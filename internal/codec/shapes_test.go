package codec

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/vmihailenco/msgpack/v5"
)

// decimal has the methods of the common decimal libraries.
type decimal struct {
	digits *big.Int
	scale  int
}

func newDecimal(text string) (d decimal) {
	if err := d.UnmarshalText([]byte(text)); err != nil {
		panic(err)
	}
	return d
}

func (d decimal) MarshalText() ([]byte, error) {
	if d.digits == nil {
		return []byte("0"), nil
	}
	unit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(d.scale)), nil)
	return []byte(new(big.Rat).SetFrac(d.digits, unit).FloatString(d.scale)), nil
}

func (d *decimal) UnmarshalText(text []byte) error {
	whole, fraction, _ := strings.Cut(string(text), ".")
	*d = decimal{new(big.Int), len(fraction)}
	return d.digits.UnmarshalText([]byte(whole + fraction))
}

func (d decimal) MarshalBinary() ([]byte, error) {
	text, err := d.MarshalText()
	return append([]byte{0xff}, text...), err
}

func (d *decimal) UnmarshalBinary(data []byte) error { return d.UnmarshalText(data[1:]) }

// optional has only JSON methods, and no exported fields.
type optional[T any] struct {
	value T
	set   bool
}

func (o optional[T]) MarshalJSON() ([]byte, error) {
	if !o.set {
		return []byte("null"), nil
	}
	return json.Marshal(o.value)
}

func (o *optional[T]) UnmarshalJSON(data []byte) error {
	o.set = string(data) != "null"
	return json.Unmarshal(data, &o.value)
}

// set writes its members in no fixed order.
type set struct{ members map[string]bool }

func (s set) MarshalJSON() ([]byte, error) { return json.Marshal(slices.Collect(maps.Keys(s.members))) }

func (s *set) UnmarshalJSON(data []byte) error {
	var list []string
	err := json.Unmarshal(data, &list)
	s.members = map[string]bool{}
	for _, member := range list {
		s.members[member] = true
	}
	return err
}

// money writes an unexported field beside an exported one.
type money struct {
	Currency string
	cents    int64
}

func (m money) MarshalJSON() ([]byte, error) { return json.Marshal([]any{m.Currency, m.cents}) }
func (m *money) UnmarshalJSON(data []byte) error {
	return json.Unmarshal(data, &[]any{&m.Currency, &m.cents})
}

// timeout chooses the type in its interface when it is decoded.
type timeout struct{ After fmt.Stringer }

func (t timeout) MarshalJSON() ([]byte, error) { return json.Marshal(t.After) }
func (t *timeout) UnmarshalJSON(data []byte) error {
	var d time.Duration
	err := json.Unmarshal(data, &d)
	t.After = d
	return err
}

// rounded loses digits in its text.
type rounded float64

func (r rounded) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "%.1f", float64(r)), nil }
func (r *rounded) UnmarshalText(text []byte) error {
	return json.Unmarshal(text, (*float64)(r))
}

// oneWay has no method to read its text.
type oneWay int

func (oneWay) MarshalText() ([]byte, error) { return []byte("some"), nil }

// point has MessagePack methods.
type point struct{ X, Y int }

func (p *point) EncodeMsgpack(e *msgpack.Encoder) error { return e.EncodeMulti([]int{p.X, p.Y}) }
func (p *point) DecodeMsgpack(d *msgpack.Decoder) error {
	var both [2]int
	err := d.Decode(&both)
	p.X, p.Y = both[0], both[1]
	return err
}

type (
	Base struct {
		ID   int
		Note string `json:"note,omitempty"`
	}
	Other     struct{ ID int }
	base      struct{ Inner string }
	shadowing struct {
		Base
		ID int
	}
	twoIDs struct {
		Base
		Other
	}
	withUUID struct {
		uuid.UUID
		Name string
	}
	withDecimal struct {
		decimal
		Name string
	}
	cached struct {
		Lock  sync.Mutex
		Name  string
		Skip  int `json:"-"`
		cache map[string]int
	}
	locked struct {
		sync.Mutex
		n int
	}
	tree struct {
		*tree
		Name string
	}
	sku string

	box[T any]      struct{ V T }
	omitting[T any] struct {
		V T `json:"v,omitempty"`
	}
	zeroing[T any] struct {
		V T `json:"v,omitzero"`
	}
	embedding[T any] struct {
		box[T]
		*Other
	}

	library struct {
		Addr   netip.Addr `json:"ip,omitempty"`
		Prefix netip.Prefix
		IP     net.IP
		URL    *url.URL
		Int    *big.Int
		Rat    *big.Rat
		ID     uuid.UUID
		Price  decimal
		At     time.Time
		Null   sql.NullTime
		Number json.Number
		Raw    json.RawMessage
		Where  point
		ByID   map[uuid.UUID]int8
	}
)

var someID = uuid.MustParse("0198c5a4-7b1e-7cc2-9d3a-5f6e7a8b9c0d")

func someLibrary() library {
	return library{
		Addr: netip.MustParseAddr("10.0.0.1"), Prefix: netip.MustParsePrefix("10.0.0.0/8"), IP: net.ParseIP("::1"),
		URL: &url.URL{Scheme: "https", Host: "example.org", Path: "/a"}, Int: big.NewInt(-5), Rat: big.NewRat(1, 3), ID: someID,
		Price: newDecimal("12.50"), At: noon, Null: sql.NullTime{Time: noon, Valid: true}, Number: "1.10",
		Raw: json.RawMessage(`{"a":1}`), Where: point{1, 2}, ByID: map[uuid.UUID]int8{someID: -1},
	}
}
