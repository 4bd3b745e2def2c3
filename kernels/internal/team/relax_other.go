//go:build !amd64

package team

func relax() {}
