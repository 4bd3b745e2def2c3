//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// command prepares a child that sees none of the user's settings or files. Ending the context asks it to stop.
func (m *meet) command(ctx context.Context, path string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Dir, cmd.Env = m.home, []string{"HOME=" + m.home, "TMPDIR=" + m.home}
	for _, name := range []string{"PATH", "LD_LIBRARY_PATH", "HOTSEAT_ISA"} {
		if value, ok := os.LookupEnv(name); ok {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 15 * time.Second
	return cmd
}

// failure describes a child's error with the end of its output.
func failure(cmd *exec.Cmd, err error, output []byte) error {
	return fmt.Errorf("%v: %w\n%s", cmd, err, bytes.TrimSpace(output[max(len(output)-1500, 0):]))
}

func freeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	defer listener.Close()
	return listener.Addr().String(), nil
}

// memory is in MiB.
type memory struct {
	private  float64 // backed by no file
	resident float64 // with a page that several processes map divided among them
}

// measureMemory adds up some processes and all their descendants.
func measureMemory(pids ...int) (total memory, err error) {
	for _, pid := range pids {
		rollup, err := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid))
		if err != nil {
			return total, err
		}
		own := parseMemory(string(rollup))
		below, err := measureMemory(children(pid)...)
		if err != nil && !errors.Is(err, syscall.ESRCH) { // a child that has ended holds nothing
			return total, err
		}
		total.private += own.private + below.private
		total.resident += own.resident + below.resident
	}
	return total, nil
}

func parseMemory(rollup string) (m memory) {
	for line := range strings.Lines(rollup) {
		var name string
		var kibibytes float64
		_, _ = fmt.Sscan(line, &name, &kibibytes) // the first line is a range of addresses
		switch name {
		case "Pss_Anon:", "Pss_Shmem:":
			m.private += kibibytes / 1024
		case "Pss:":
			m.resident = kibibytes / 1024
		}
	}
	return m
}

func children(pid int) (pids []int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, path := range paths {
		if status, _ := os.ReadFile(path); bytes.Contains(status, fmt.Appendf(nil, "\nPPid:\t%d\n", pid)) {
			child, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			pids = append(pids, child)
		}
	}
	return pids
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
