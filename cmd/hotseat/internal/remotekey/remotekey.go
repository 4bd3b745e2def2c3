// Package remotekey keeps the key that a gateway makes for itself when it listens beyond loopback with no key set.
package remotekey

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// A record is the file's content. Users' clients hold the key, so every later release must read version 1.
type record struct {
	Version int    `json:"version"`
	Key     string `json:"key"`
}

const version = 1

// Path returns the key's file within the state folder.
func Path(home string) string { return filepath.Join(home, "remote-key.json") }

// Load returns the key, making it if there is none. Of gateways that start at once, one makes it and all use it.
func Load(home string) (key string, made bool, err error) {
	if home == "" {
		return "", false, errors.New("there is no folder to keep a key for remote callers in; set HOTSEAT_HOME, or give --api-key")
	}
	path := Path(home)
	if key, err = read(path); !errors.Is(err, fs.ErrNotExist) {
		return key, false, err
	}
	key = "hs-" + rand.Text()
	switch err := create(path, record{version, key}); {
	case errors.Is(err, fs.ErrExist):
		key, err = read(path)
		return key, false, err
	case err != nil:
		return "", false, fmt.Errorf("cannot save a key for remote callers: %w; set HOTSEAT_HOME to a writable folder, or give --api-key", err)
	}
	return key, true, nil
}

func read(path string) (string, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("cannot read the key for remote callers: %w; check HOTSEAT_HOME, or give --api-key", err)
	}
	var r record
	err = json.Unmarshal(data, &r)
	switch {
	case r.Version > version:
		return "", fmt.Errorf("%s is from a newer release; upgrade, or give --api-key", path)
	case err != nil || r.Version != version || r.Key == "":
		return "", fmt.Errorf("%s is damaged; delete it to have a new key made", path)
	}
	return r.Key, nil
}

// create makes the file appear whole and private, and fails if it exists.
func create(path string, r record) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(path), ".remote-key-*")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	if err := errors.Join(json.NewEncoder(f).Encode(r), f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Link(f.Name(), path)
}
