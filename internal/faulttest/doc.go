// Package faulttest makes one of a program's calls on files go wrong, from outside the program.
//
// The program runs under a seccomp filter that stops it at each such call and lets the test answer in the kernel's
// place. Calls are counted over all threads, between which goroutines wander. It works on Linux on x86-64.
package faulttest
