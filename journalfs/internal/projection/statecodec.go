package projection

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/fsjournal/fsjournal/internal/codec"
	"github.com/fsjournal/fsjournal/persist"
)

// The codec takes a string or a []byte for the content of a file. In state they
// are JSON values like any other, so they go through it as these types.
type (
	stateString string
	stateBytes  []byte
)

func encodeState(value any) (json.RawMessage, error) {
	switch v := value.(type) {
	case string:
		value = stateString(v)
	case []byte:
		value = stateBytes(v)
	case json.RawMessage:
		if v == nil {
			value = nil
		}
	}
	encoded, err := codec.Encode(value, codec.Choice{Ext: codec.JSON})
	if err != nil {
		return nil, err
	}
	if encoded.Stream != nil {
		return nil, &persist.UnserializableError{Part: fmt.Sprintf("%T", value), Reason: "state cannot hold a reader"}
	}
	return bytes.Clone(bytes.TrimSpace(encoded.Data)), nil
}

// stateTarget returns what to give the codec in order to fill into.
func stateTarget(into any) any {
	switch p := into.(type) {
	case *string:
		return (*stateString)(p)
	case *[]byte:
		return (*stateBytes)(p)
	}
	return into
}

func decodeState(o persist.Object, into any) (bool, error) {
	if !o.Exists() {
		return false, nil
	}
	return true, o.Decode(stateTarget(into))
}
