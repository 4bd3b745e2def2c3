// Package cgroup reads the limits that Linux's control groups, of version 1 or 2, put on this process.
package cgroup

import (
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
)

// Memory returns the bytes that the process may use, up to most. root is the root of the file system.
func Memory(root fs.FS, most int64) int64 {
	for _, folder := range folders(root, "memory") {
		for _, limit := range numbers(root, folder, "memory.max", "memory.limit_in_bytes") {
			most = min(most, limit)
		}
	}
	return most
}

// Cores returns the whole cores that the process's quota of CPU time comes to, from 1 up to most.
func Cores(root fs.FS, most int) int {
	for _, folder := range folders(root, "cpu") {
		if n := numbers(root, folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"); len(n) == 2 {
			quota, period := n[0], n[1]
			most = min(most, max(1, int(quota/period)))
		}
	}
	return most
}

// folders lists those of the process's groups under a controller, and of their ancestors.
func folders(root fs.FS, controller string) (all []string) {
	groups, _ := fs.ReadFile(root, "proc/self/cgroup") // without cgroups there is no limit
	for line := range strings.Lines(string(groups)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3) // id:controllers:path
		mount := "sys/fs/cgroup"
		switch {
		case len(fields) < 3:
			continue
		case slices.Contains(strings.Split(fields[1], ","), controller):
			mount += "/" + controller
		case fields[1] != "": // version 2 names no controller
			continue
		}
		// A container may see the host's path while its own group is mounted at the top, which this reaches last.
		for group := path.Join("/", fields[2]); group != "/"; group = path.Dir(group) {
			all = append(all, mount+group)
		}
		all = append(all, mount)
	}
	return all
}

// numbers returns the positive numbers in those of the files that exist. "max" and -1 mean no limit.
func numbers(root fs.FS, folder string, names ...string) (all []int64) {
	for _, name := range names {
		text, _ := fs.ReadFile(root, path.Join(folder, name))
		for word := range strings.FieldsSeq(string(text)) {
			if n, err := strconv.ParseInt(word, 10, 64); err == nil && n > 0 {
				all = append(all, n)
			}
		}
	}
	return all
}
