// Package codec turns values into the content of files, and back.
//
// It refuses a value rather than store less than it was given, and damaged
// content costs no more than a quick error.
package codec

import (
	"bytes"
	"cmp"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"

	"github.com/vmihailenco/msgpack/v5"
)

// The extensions that values get unless another is asked for.
const (
	Text    = "txt"
	Binary  = "bin"
	JSON    = "json"
	Msgpack = "msgpack"
)

// ErrUnserializable is matched by every [UnserializableError].
var ErrUnserializable = errors.New("the value cannot be stored")

// UnserializableError says which part of a value cannot be stored.
type UnserializableError struct {
	Part   string // such as "main.Order.Lines[2].Notify"
	Reason string
}

func (e *UnserializableError) Error() string { return "cannot store " + e.Part + ": " + e.Reason }

// Unwrap returns [ErrUnserializable].
func (e *UnserializableError) Unwrap() error { return ErrUnserializable }

// Encoded is a file's content, in either Data or Stream, and its extension.
type Encoded struct {
	Ext    string
	Data   []byte // may be the caller's own slice
	Stream io.Reader
}

// Choice is what the caller wants of the format.
type Choice struct {
	Ext  string // if set, the extension must be this
	Keep string // or else this, if the value suits it
	Old  []byte // the content that has the extension Keep
	JSON bool   // or else JSON rather than MessagePack
}

// Encode chooses a format for value.
func Encode(value any, c Choice) (Encoded, error) {
	switch v := value.(type) {
	case string:
		return c.raw([]byte(v), Text), nil
	case []byte:
		return c.raw(v, Binary), nil
	case json.RawMessage:
		if err := Validate(JSON, v); err != nil {
			return Encoded{}, &UnserializableError{Part: "the value", Reason: "it is not valid JSON: " + err.Error()}
		}
		if cmp.Or(c.Ext, c.Keep) != Msgpack {
			return Choice{Ext: c.Ext}.raw(v, JSON), nil
		}
		data, err := jsonToMsgpack(v, c.Old)
		return Encoded{Ext: Msgpack, Data: data}, err
	case io.Reader:
		e := c.raw(nil, Binary) // nothing is no valid JSON or MessagePack, so those are not kept
		e.Stream = v
		return e, nil
	}
	return c.serialize(value)
}

func refuse(value any, reason string) error {
	return &UnserializableError{Part: fmt.Sprintf("%T", value), Reason: reason}
}

func (c Choice) raw(data []byte, ext string) Encoded {
	if c.Ext != "" {
		ext = c.Ext
	} else if c.Keep != "" && Validate(c.Keep, data) == nil {
		ext = c.Keep
	}
	return Encoded{Ext: ext, Data: data}
}

func structured(ext string) bool { return ext == JSON || ext == Msgpack }

func (c Choice) serialize(value any) (Encoded, error) {
	ext := Msgpack
	switch {
	case c.Ext != "":
		ext = c.Ext
	case structured(c.Keep):
		ext = c.Keep
	case c.JSON:
		ext = JSON
	}
	// A copy that has an address, so that methods on its pointer count.
	subject := reflect.ValueOf(&value)
	if value != nil {
		subject = reflect.New(reflect.TypeOf(value))
		subject.Elem().Set(reflect.ValueOf(value))
	}
	err := refuse(value, fmt.Sprintf("only text and bytes can have the extension %q", ext))
	if structured(ext) {
		var data []byte
		if data, err = marshal(subject, ext); err == nil {
			return Encoded{Ext: ext, Data: data}, nil
		}
	}
	spell := speller(value)
	if spell == nil {
		spell = speller(subject.Interface())
	}
	if structured(c.Ext) || spell == nil {
		return Encoded{}, err
	}
	text, err := safely(spell)
	if err != nil {
		return Encoded{}, refuse(value, err.Error())
	}
	return c.raw(text, Text), nil
}

// speller returns how a value spells itself as text, or nil. The methods of an
// embedded time do not count: they would leave out the other fields.
func speller(value any) func() ([]byte, error) {
	if v := reflect.Indirect(reflect.ValueOf(value)); v.Kind() == reflect.Struct && embedsTime(v.Type()) {
		return nil
	}
	switch v := value.(type) {
	case encoding.TextMarshaler:
		return v.MarshalText
	case fmt.Stringer:
		return func() ([]byte, error) { return []byte(v.String()), nil }
	}
	return nil
}

func safely(spell func() ([]byte, error)) (text []byte, err error) {
	defer recoverInto(&err)
	return spell()
}

func marshal(pointer reflect.Value, ext string) ([]byte, error) {
	value := pointer.Elem()
	if err := inspect(value, ext); err != nil {
		return nil, err
	}
	data, err := marshalChecked(pointer.Interface(), ext)
	if err != nil {
		return nil, refuse(value.Interface(), err.Error())
	}
	return data, nil
}

func marshalChecked(value any, ext string) (data []byte, err error) {
	defer recoverInto(&err)
	var buf bytes.Buffer
	if ext == JSON {
		encoder := json.NewEncoder(&buf)
		encoder.SetEscapeHTML(false) // for grep
		err = encoder.Encode(value)
		return buf.Bytes(), err
	}
	encoder := msgpack.GetEncoder()
	defer msgpack.PutEncoder(encoder)
	encoder.Reset(&buf)
	encoder.SetCustomStructTag("json")
	encoder.SetSortMapKeys(true)
	encoder.UseCompactInts(true)
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	_, err = guard(buf.Bytes()) // never write what could not be read back
	return buf.Bytes(), err
}

func recoverInto(err *error) {
	if r := recover(); r != nil {
		*err = fmt.Errorf("%v", r)
	}
}
