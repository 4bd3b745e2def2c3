package api

import (
	"encoding/json"
	"fmt"
)

// AppendJSON appends a value of the dialects' own making, which cannot fail to encode.
func AppendJSON(dst []byte, value any) []byte {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Errorf("encode a reply: %w", err))
	}
	return append(dst, encoded...)
}

// AppendEvent appends a server-sent event whose data is a value as JSON. The name may be empty.
func AppendEvent(dst []byte, name string, value any) []byte {
	if name != "" {
		dst = fmt.Appendf(dst, "event: %s\n", name)
	}
	return append(AppendJSON(append(dst, "data: "...), value), "\n\n"...)
}

// ByteValues returns bytes in a form that encodes as an array of numbers, where a []byte would be base64.
func ByteValues(bytes []byte) []int {
	values := make([]int, len(bytes))
	for i, b := range bytes {
		values[i] = int(b)
	}
	return values
}
