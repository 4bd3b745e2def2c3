package wholefile

import "os"

// On Windows a file that is open can be neither removed nor renamed, so being open is the hold.
func hold(*os.File) {}

func removeUnheld(path string) { os.Remove(path) }

func renameOpen(draft *os.File, path string) error {
	if err := draft.Close(); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}

// syncDir does nothing, as a folder cannot be synced through package os.
func syncDir(string) error { return nil }
