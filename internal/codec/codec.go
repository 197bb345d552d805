// Package codec turns Go values into the content of files, and back.
//
// A value that it encodes decodes as an equal value, or else it is refused. Unless every part of
// the value has a type that is known to be safe, the package decodes what it has just encoded and
// compares the two. Malformed content gives an error quickly.
package codec

import (
	"bytes"
	"encoding/json"
)

// The default extensions of values.
const (
	Text    = "txt"
	Binary  = "bin"
	JSON    = "json"
	Msgpack = "msgpack"
)

// Structured reports whether ext names JSON or MessagePack.
func Structured(ext string) bool { return ext == JSON || ext == Msgpack }

// Validate returns a [MalformedError] unless data is valid in the format that ext names.
func Validate(ext string, data []byte) (err error) {
	if ext == Msgpack {
		err = validateMsgpack(data)
	} else if ext == JSON && !json.Valid(withoutBOM(data)) {
		err = json.Unmarshal(withoutBOM(data), new(json.RawMessage)) // only this gives a reason
	}
	if err != nil {
		return &MalformedError{err}
	}
	return nil
}

// withoutBOM drops the byte order mark that Windows editors write.
func withoutBOM(data []byte) []byte { return bytes.TrimPrefix(data, []byte("\ufeff")) }

// MaxValidated is the size above which a file is not read into memory for [Validate].
const MaxValidated = 256 << 20
