"""Answers the gguf package's tests with Python's gguf package and ggml's own quantisers."""

import ctypes
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

import gguf

TYPES = {kind.name: kind for kind in gguf.GGMLQuantizationType}


def quantize(values: Any, kind: Any) -> Any:
    """Python has no encoders for the K types, so those come from the ggml library in its environment."""
    if not kind.name.endswith("_K"):
        return gguf.quantize(values, kind)
    library = ctypes.CDLL(str(next(Path(sys.prefix, "lib").glob("libggml-base.*"))))
    block, size = gguf.GGML_QUANT_SIZES[kind]
    out = np.zeros(values.size // block * size, np.uint8)
    encode = getattr(library, f"quantize_row_{kind.name.replace('Q', 'q')}_ref")
    encode(
        ctypes.c_void_p(values.ctypes.data),
        ctypes.c_void_p(out.ctypes.data),
        ctypes.c_int64(values.size),
    )
    return out


def write_sample(path: Path) -> None:
    writer = gguf.GGUFWriter(path, "sample")
    writer.add_custom_alignment(64)
    for name, value in {
        "uint8": 200,
        "int8": -8,
        "uint16": 60000,
        "int16": -16,
        "uint32": 4_000_000_000,
        "int32": -32,
        "uint64": 2**63,
        "int64": -(2**40),
        "float32": 0.5,
        "float64": 0.1,
        "bool": True,
        "string": "é\n",
    }.items():
        getattr(writer, f"add_{name}")(name, value)
    writer.add_array("strings", [f"tok{i}" for i in range(20)])
    writer.add_array("floats", [i / 2 for i in range(20)])
    writer.add_array("ints", [-i for i in range(20)])
    writer.add_tensor("a", np.arange(15, dtype=np.float32).reshape(3, 5))
    writer.add_tensor("b", np.arange(24, dtype=np.float16).reshape(2, 3, 4))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def describe(path: Path) -> dict[str, Any]:
    reader = gguf.GGUFReader(path)
    fields = {key: field.contents() for key, field in reader.fields.items() if not key.startswith("GGUF.")}
    tensors = [[t.name, t.tensor_type.name, t.shape.tolist(), t.data.tobytes().hex()] for t in reader.tensors]
    return {"Fields": fields, "Tensors": tensors}


def main(folder: Path) -> None:
    for path in folder.glob("*.encode"):
        quantize(np.fromfile(path, np.float32), TYPES[path.stem]).tofile(path.with_suffix(".encoded"))
    for path in folder.glob("*.decode"):
        gguf.dequantize(np.fromfile(path, np.uint8), TYPES[path.stem]).tofile(path.with_suffix(".decoded"))
    write_sample(folder / "theirs.gguf")
    (folder / "ours.json").write_text(json.dumps(describe(folder / "ours.gguf")))
    sizes = [
        {"ID": int(t), "Name": t.name, "Values": n, "Bytes": size} for t, (n, size) in gguf.GGML_QUANT_SIZES.items()
    ]
    (folder / "types.json").write_text(json.dumps(sizes))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
