//go:build !linux

package mapped

import "errors"

func prefault([]byte) bool { return false }

func preferHugePages([]byte) {}

func gather([]byte) error { return errors.ErrUnsupported }

func dropPages([]byte) {}
