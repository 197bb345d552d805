package codec

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"
	"time"
)

// MessagePack is shown and edited as JSON, which has no bytes, no times and only
// strings for keys. On the way back, the value that was edited supplies those types.

func msgpackToJSON(data []byte, into *json.RawMessage) error {
	var value any
	if err := decodeMsgpack(data, &value); err != nil {
		return err
	}
	text, err := marshalChecked(withStringKeys(value), JSON)
	*into = bytes.TrimSuffix(text, []byte("\n"))
	return err
}

func withStringKeys(value any) any {
	switch v := value.(type) {
	case map[any]any:
		m := make(map[string]any, len(v))
		for key, value := range v {
			m[fmt.Sprint(key)] = value
		}
		return withStringKeys(m)
	case map[string]any:
		for key, value := range v {
			v[key] = withStringKeys(value)
		}
	case []any:
		for i, value := range v {
			v[i] = withStringKeys(value)
		}
	}
	return value
}

// jsonToMsgpack takes the MessagePack that data replaces, if there is any.
func jsonToMsgpack(data json.RawMessage, replaces []byte) ([]byte, error) {
	var value, old any
	if err := decodeJSON(data, &value); err != nil {
		return nil, refuse(data, err.Error())
	}
	if decodeMsgpack(replaces, &old) == nil {
		value = typedLike(value, old)
	}
	return marshal(reflect.ValueOf(&value), Msgpack)
}

func typedLike(value, old any) any {
	switch v := value.(type) {
	case string:
		return stringLike(v, old)
	case int64:
		if _, ok := old.(float64); ok && int64(float64(v)) == v {
			return float64(v)
		}
	case float64:
		if _, ok := old.(float32); ok {
			return float32(v)
		}
	case []any:
		olds, _ := old.([]any)
		for i := 0; i < len(v) && len(olds) > 0; i++ {
			v[i] = typedLike(v[i], olds[min(i, len(olds)-1)])
		}
	case map[string]any:
		return mapLike(v, old)
	}
	return value
}

func stringLike(text string, old any) any {
	switch old.(type) {
	case []byte:
		if data, err := base64.StdEncoding.DecodeString(text); err == nil {
			return data
		}
	case time.Time:
		if t, err := time.Parse(time.RFC3339Nano, text); err == nil {
			return t
		}
	}
	return text
}

func mapLike(m map[string]any, old any) any {
	olds, otherKeys := old.(map[any]any)
	if !otherKeys {
		olds, _ := old.(map[string]any)
		for key, value := range m {
			m[key] = typedLike(value, olds[key])
		}
		return m
	}
	keys := make(map[string]any, len(olds))
	for key := range olds {
		keys[fmt.Sprint(key)] = key
	}
	typed := make(map[any]any, len(m))
	for text, value := range m {
		key, known := keys[text]
		if n, err := strconv.ParseInt(text, 10, 64); !known && err == nil {
			key = n
		} else if !known {
			key = text
		}
		typed[key] = typedLike(value, olds[key])
	}
	return typed
}
