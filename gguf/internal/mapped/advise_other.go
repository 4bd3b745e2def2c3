//go:build !linux

package mapped

func prefault([]byte) bool { return false }

func preferHugePages([]byte) {}

func dropPages([]byte) {}
