package main

import (
	"cmp"
	"fmt"
	"runtime"
	"strings"

	"github.com/klauspost/cpuid/v2"

	"github.com/hotseat/hotseat/engine"
)

func cpuName() string { return cmp.Or(strings.TrimSpace(cpuid.CPU.BrandName), runtime.GOARCH) }

// listDevices answers --list-devices.
func listDevices() error {
	rt, err := engine.NewRuntime(engine.RuntimeOptions{})
	if err != nil {
		return err
	}
	defer rt.Close()
	_, err = fmt.Printf("Available devices:\n  CPU: %s (%d threads, %s kernels)\n", cpuName(), rt.Threads(), rt.ISA())
	return err
}
