package system

import (
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
)

// cgroupLimit returns the least memory limit of the process's cgroup and its ancestors, in version 1 or 2, or total
// if that is less. root is the root of the file system.
func cgroupLimit(root fs.FS, total int64) int64 {
	groups, _ := fs.ReadFile(root, "proc/self/cgroup") // without cgroups there is no limit
	for line := range strings.Lines(string(groups)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3) // id:controllers:path
		var mount, file string
		switch {
		case len(fields) < 3:
			continue
		case fields[1] == "":
			mount, file = "sys/fs/cgroup", "memory.max"
		case slices.Contains(strings.Split(fields[1], ","), "memory"):
			mount, file = "sys/fs/cgroup/memory", "memory.limit_in_bytes"
		default:
			continue
		}
		// A container may see the host's path while its own group is mounted at the top, which this reaches last.
		for group := path.Join("/", fields[2]); ; group = path.Dir(group) {
			text, _ := fs.ReadFile(root, path.Join(mount, group, file))
			if limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil && limit > 0 {
				total = min(total, limit)
			}
			if group == "/" {
				break
			}
		}
	}
	return total
}
