// Package system asks the operating system what the pool needs to know: how much memory there is, and whether a file
// is being written.
package system
