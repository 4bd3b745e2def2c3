package wholefile

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"
)

func TestAWriteRemovesOnlyAbandonedDrafts(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{".hotseat-KILLED.partial", ".other.partial", "mine.partial"} {
		if err := os.WriteFile(filepath.Join(dir, name), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	err := Write(filepath.Join(dir, "slow"), func(io.Writer) error {
		return Write(filepath.Join(dir, "quick"), func(io.Writer) error { return nil }) // which sees the first one's draft
	})
	entries, _ := os.ReadDir(dir)
	if got := fmt.Sprint(entries); err != nil || got != "[- .other.partial - mine.partial - quick - slow]" {
		t.Errorf("left %s, %v", got, err)
	}
}
