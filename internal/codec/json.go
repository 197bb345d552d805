package codec

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
)

var errNotUTF8 = errors.New("JSON cannot hold text that is not UTF-8")

// JSONLine encodes a value as [Encode] does, without making sure that it would come back equal.
func JSONLine(value any) ([]byte, error) {
	var buf bytes.Buffer
	encoder := json.NewEncoder(&buf)
	encoder.SetEscapeHTML(false) // for grep
	err := encoder.Encode(value)
	return buf.Bytes(), err
}

func decodeJSON(data []byte, into any) error {
	if err := parseJSON(data, into); err != nil {
		return err
	}
	return normalize(reflect.ValueOf(into), JSON, 0)
}

// parseJSON leaves each number in an interface as a [json.Number].
func parseJSON(data []byte, into any) error {
	if err := Validate(JSON, data); err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(withoutBOM(data)))
	decoder.UseNumber()
	return decoder.Decode(into)
}
