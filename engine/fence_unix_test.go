//go:build unix

package engine

import (
	"os"
	"reflect"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A fence moves weights to where reading one byte past their end, or else before their start, is a fault.
type fence struct {
	atStart bool
	used    int
}

// fenced holds memory between pages that cannot be read. It is used over again, since mapping takes longer than a step.
var fenced [][]byte

func (f *fence) place(data []byte) []byte {
	page := os.Getpagesize()
	if f.used++; f.used > len(fenced) {
		fenced = append(fenced, nil)
	}
	room := &fenced[f.used-1]
	if len(*room) < len(data) {
		size := (2*len(data)/page + 1) * page
		*room = must(unix.Mmap(-1, 0, size+2*page, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON))[page:][:size]
		if err := unix.Mprotect(*room, unix.PROT_READ|unix.PROT_WRITE); err != nil {
			panic(err)
		}
	}
	placed := *room
	if !f.atStart {
		placed = placed[len(placed)-len(data):]
	}
	return placed[:copy(placed, data)]
}

// enclose moves every slice of bytes or floats that v leads to. Going by reflection, it covers ops yet to be written.
func (f *fence) enclose(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		f.enclose(v.Elem())
	case reflect.Interface:
		copied := reflect.New(v.Elem().Type()).Elem()
		copied.Set(v.Elem())
		f.enclose(copied)
		v.Set(copied)
	case reflect.Struct:
		for _, field := range v.Fields() {
			f.enclose(field)
		}
	case reflect.Slice:
		if element := v.Type().Elem(); v.Len() > 0 && (element.Kind() == reflect.Uint8 || element.Kind() == reflect.Float32) {
			placed := f.place(unsafe.Slice((*byte)(v.UnsafePointer()), v.Len()*int(element.Size())))
			v.Set(reflect.SliceAt(element, unsafe.Pointer(&placed[0]), v.Len()))
			return
		}
		for i := range v.Len() {
			f.enclose(v.Index(i))
		}
	}
}
