package engine

import "encoding/json"

// A Format constrains the text of a reply. At most one field is set; with none the text is free.
type Format struct {
	JSON    bool            // any JSON object
	Schema  json.RawMessage // JSON that this JSON Schema allows
	Grammar string          // text that this GBNF grammar matches
}
