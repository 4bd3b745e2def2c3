package disk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	// A sweep leaves one part in sweepShare of the limit free, and the next comes when that has been written.
	// Counting afresh each time is what lets processes share a folder.
	sweepShare = 16
	// abandonedAfter is the age at which a temporary file is taken for that of a process that was killed.
	abandonedAfter = 10 * time.Minute
)

// makeRoom evicts the least recently used entries, if that is needed to write so many bytes.
func (s *Store) makeRoom(bytes int64) error {
	if s.room < bytes {
		room := max(s.limit/sweepShare, bytes)
		if err := s.sweep(s.limit - room); err != nil {
			return err
		}
		s.room = room
	}
	s.room -= bytes
	return nil
}

// sweep removes the oldest files until those that are left take no more than keep bytes.
func (s *Store) sweep(keep int64) (failure error) {
	files, total := s.files(), int64(0)
	for _, file := range files {
		total += file.Size()
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	for _, file := range files {
		abandoned := strings.HasSuffix(file.Name(), temporarySuffix) && time.Since(file.ModTime()) > abandonedAfter
		if total <= keep && !abandoned {
			continue
		}
		if err := os.Remove(s.path(file.Name())); err == nil || errors.Is(err, fs.ErrNotExist) {
			total -= file.Size()
		} else {
			failure = err
		}
	}
	if total <= keep {
		return nil
	}
	return failure
}

// files lists the store's own files: the regular ones that have a name of its making, in the place for that name.
func (s *Store) files() (files []fs.FileInfo) {
	shards, _ := os.ReadDir(s.dir) // if it has been removed, writing makes it again
	for _, shard := range shards {
		if !shard.IsDir() || !shardName.MatchString(shard.Name()) {
			continue
		}
		entries, _ := os.ReadDir(filepath.Join(s.dir, shard.Name()))
		for _, entry := range entries {
			if !entry.Type().IsRegular() || !fileName.MatchString(entry.Name()) || !strings.HasPrefix(entry.Name(), shard.Name()) {
				continue
			}
			if info, err := entry.Info(); err == nil {
				files = append(files, info)
			}
		}
	}
	return files
}
