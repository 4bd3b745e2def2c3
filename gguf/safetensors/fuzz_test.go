package safetensors

import (
	"bytes"
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"
)

// FuzzHeader reads a text as a file's header, as a whole file and as an index. Tensors must lie apart within the data
// and have the bytes that their shapes call for, and shards must lie within their folder.
func FuzzHeader(f *testing.F) {
	f.Add("{"+tensorA+"}  ", uint8(12))
	f.Add(file("{"+tensorB+"}", 4), uint8(0))
	f.Add(`{"__metadata__":{"format":"pt"},`+tensorB+`,"c":{"dtype":"BF16","shape":[0,2],"data_offsets":[4,4]},`+
		`"d":{"dtype":"U8","shape":[3],"data_offsets":[5,8]}}`, uint8(9))
	f.Add(`{"weight_map":{"a":"1.safetensors","b":"x/../2"}}`, uint8(0))
	f.Fuzz(func(t *testing.T, text string, dataBytes uint8) {
		for _, data := range [][]byte{[]byte(file(text, int(dataBytes))), []byte(text)} {
			tensors := map[string]Tensor{}
			if err := parse(data, tensors); err != nil {
				if strings.Contains(err.Error(), "\n") {
					t.Fatalf("%q", err)
				}
				continue
			}
			checkTensors(t, data, tensors)
		}
		shards, err := Shards([]byte(text))
		for _, shard := range shards {
			if path := filepath.Join("folder", shard); err != nil || path != "folder" && !strings.HasPrefix(path, "folder"+string(filepath.Separator)) {
				t.Fatalf("the shard %q is at %q: %v", shard, path, err)
			}
		}
	})
}

// checkTensors writes over each tensor, which must show in no other, nor in the header.
func checkTensors(t *testing.T, data []byte, tensors map[string]Tensor) {
	var header json.RawMessage
	if err := json.NewDecoder(bytes.NewReader(data[8:])).Decode(&header); err != nil {
		t.Fatalf("the header is not JSON: %v", err)
	}
	clear(data[8+len(header):])
	for _, tensor := range tensors {
		elements := 1
		for _, size := range tensor.Shape {
			elements *= size
		}
		if tensor.Type.Supported() && len(tensor.Data) != tensor.Type.RowBytes(elements) {
			t.Fatalf("%+v has the wrong size", tensor)
		}
		for i := range tensor.Data {
			if tensor.Data[i]++; tensor.Data[i] != 1 {
				t.Fatalf("%q shares its byte %d", tensor.Name, i)
			}
		}
	}
}
