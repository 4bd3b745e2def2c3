package mapped

import (
	"os"
	"runtime"
)

// pieceBytes bounds how long Close, and other threads' changes to the address space, wait for work on the whole file.
const pieceBytes = 4 << 20

// Populate pages the contents in.
func (f *File) Populate() {
	// Where the file system can cache in huge pages, decoding is a tenth faster, and mapping the file again is nearly free.
	_ = f.Read(func(data []byte) error {
		preferHugePages(data)
		return nil
	})
	f.eachPiece(func(piece []byte) error {
		if !prefault(piece) {
			touch(piece)
		}
		return nil
	})
}

// Gather has the system move into huge pages what it had cached in small ones, if it can.
func (f *File) Gather() { f.eachPiece(gather) }

// eachPiece visits a shared mapping until a visit fails, or the file is closed or has shrunk.
func (f *File) eachPiece(visit func(piece []byte) error) {
	for start := 0; !f.private && start < int(f.identity.Size); start += pieceBytes {
		if f.Read(func(data []byte) error { return visit(data[start:min(start+pieceBytes, len(data))]) }) != nil {
			return
		}
	}
}

func touch(data []byte) {
	var sum byte
	for i := 0; i < len(data); i += os.Getpagesize() {
		sum += data[i]
	}
	runtime.KeepAlive(sum)
}
