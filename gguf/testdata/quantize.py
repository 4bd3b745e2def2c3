"""Quantises the rows in a folder with llama-quantize's routine, by their importance unless that file is empty."""

import array
import ctypes
import sys
from pathlib import Path


def floats(path: Path) -> "array.array[float]":
    return array.array("f", path.read_bytes())


def main(folder: Path, types: list[int]) -> None:
    library = ctypes.CDLL(str(next(Path(sys.prefix, "lib").glob("libggml-base.*"))))
    library.ggml_quantize_chunk.restype = ctypes.c_size_t
    values, importance = floats(folder / "values"), floats(folder / "importance")
    out = ctypes.create_string_buffer(len(values))
    width = len(importance) or len(values)
    for kind in types:
        size = library.ggml_quantize_chunk(
            kind,
            ctypes.c_void_p(values.buffer_info()[0]),
            out,
            ctypes.c_int64(0),
            ctypes.c_int64(len(values) // width),
            ctypes.c_int64(width),
            ctypes.c_void_p(importance.buffer_info()[0] if importance else None),
        )
        (folder / str(kind)).write_bytes(out.raw[:size])


if __name__ == "__main__":
    main(Path(sys.argv[1]), [int(kind) for kind in sys.argv[2:]])
