package auth

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
)

// CSV returns rows of the ledger as a file for a spreadsheet, in which every name stays text.
func CSV(rows []Usage) []byte {
	file := []byte("day,tenant,key,key_name,model,requests,cancelled,prompt_tokens,cached_tokens,generated_tokens\r\n")
	for _, u := range rows {
		file = fmt.Appendf(file, "%s,%s,%s,%s,%s,%d,%d,%d,%d,%d\r\n", u.Day, textCell(u.Tenant), textCell(u.Key), textCell(u.KeyName), textCell(u.Model),
			u.Requests, u.Cancelled, u.PromptTokens, u.CachedTokens, u.GeneratedTokens)
	}
	return file
}

// notText matches what a spreadsheet may take for a formula, or for a number, a date or a time.
var notText = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[^\pL\pN]|^\d[\d\s.,:/%eE+-]*$`) })

// textCell always quotes, which encoding/csv cannot: some spreadsheets also split at a semicolon.
func textCell(name string) string {
	if notText().MatchString(name) {
		name = "'" + name
	}
	return `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
}
