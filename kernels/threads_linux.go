package kernels

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

func usableCores() int {
	var mask unix.CPUSet
	if unix.SchedGetaffinity(0, &mask) != nil {
		return 0
	}
	var allowed []int
	for cpu := 0; len(allowed) < mask.Count(); cpu++ {
		if mask.IsSet(cpu) {
			allowed = append(allowed, cpu)
		}
	}
	return countCores(os.DirFS("/"), allowed)
}

// countCores counts the physical cores among the allowed CPUs, up to the cgroup's quota.
func countCores(root fs.FS, allowed []int) int {
	cores := map[string]bool{}
	for _, cpu := range allowed {
		name := strconv.Itoa(cpu)
		if siblings := fields(root, "sys/devices/system/cpu/cpu"+name+"/topology/thread_siblings_list"); len(siblings) > 0 {
			name = siblings[0]
		}
		cores[name] = true
	}
	return slices.Min(append(quotas(root), len(cores)))
}

// quotas returns the whole cores that each limit on this process's cgroups allows. Workers spin, so a thread beyond the
// quota would get all of them throttled.
func quotas(root fs.FS) (cores []int) {
	limit := func(quotaAndPeriod []string) {
		if len(quotaAndPeriod) != 2 {
			return
		}
		quota, _ := strconv.Atoi(quotaAndPeriod[0]) // "max" and -1 mean no limit
		period, _ := strconv.Atoi(quotaAndPeriod[1])
		if quota > 0 && period > 0 {
			cores = append(cores, max(1, quota/period))
		}
	}
	for _, line := range fields(root, "proc/self/cgroup") {
		entry := strings.SplitN(line, ":", 3)
		if len(entry) != 3 || entry[1] != "" && !slices.Contains(strings.Split(entry[1], ","), "cpu") {
			continue
		}
		for group := path.Join("/", entry[2]); ; group = path.Dir(group) {
			v2, v1 := path.Join("sys/fs/cgroup", group), path.Join("sys/fs/cgroup/cpu", group)
			limit(fields(root, v2+"/cpu.max"))
			limit(append(fields(root, v1+"/cpu.cfs_quota_us"), fields(root, v1+"/cpu.cfs_period_us")...))
			if group == "/" {
				break
			}
		}
	}
	return cores
}

// fields returns the words of a file, and none if it cannot be read.
func fields(root fs.FS, name string) []string {
	text, _ := fs.ReadFile(root, name)
	return strings.Fields(string(text))
}
