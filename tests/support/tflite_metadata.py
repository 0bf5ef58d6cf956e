"""Adds metadata and packed files to a TFLite model, as TFLite Support lays them out."""

import io
import zipfile

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

DESCRIPTIONS, AXIS_LABELS, VALUE_LABELS = 1, 2, 3


def _offset(builder, value):
    """A dict is a table by field number, a list holds tables, and a tuple floats."""
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, tuple):
        return builder.CreateNumpyVector(np.float32(value))
    if isinstance(value, list):
        items = [_offset(builder, item) for item in value]
        builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            builder.PrependUOffsetTRelative(item)
        return builder.EndVector()
    offsets = {
        field: _offset(builder, v)
        for field, v in value.items()
        if not isinstance(v, int | np.uint32)
    }
    builder.StartObject(8)
    for field, member in value.items():
        if field in offsets:
            builder.PrependUOffsetTRelativeSlot(field, offsets[field], 0)
        elif isinstance(member, np.uint32):
            builder.PrependUint32Slot(field, int(member), 0)
        else:
            builder.PrependInt8Slot(field, member, 0)
    return builder.EndObject()


def port(mean=None, deviation=None, **files):
    """Each keyword is the stem of an associated text file, and its type."""
    threshold = {0: 3, 1: {}}
    units = [threshold, {0: 1, 1: {0: mean, 1: deviation}}] if mean else []
    return {4: units, 6: [{0: f"{stem}.txt", 2: kind} for stem, kind in files.items()]}


def with_metadata(graph, inputs, outputs, files=None, compression=zipfile.ZIP_STORED):
    """Returns the file of a tflite_oracle.Graph whose ports are described by port()."""
    builder = flatbuffers.Builder()
    subgraph = {1: "Its only graph", 2: inputs, 3: outputs}
    about = {0: "Pets", 1: "Tells pets apart", 2: "v2", 3: [subgraph], 4: "Zoë"}
    builder.Finish(_offset(builder, about), b"M001")
    buffer, entry = schema.BufferT(), schema.MetadataT()
    buffer.data = np.frombuffer(builder.Output(), np.uint8)
    entry.name, entry.buffer = "TFLITE_METADATA", len(graph.model.buffers)
    graph.model.buffers.append(buffer)
    graph.model.metadata = [entry]
    return with_archive(graph.serialise(), files or {}, compression)


def with_archive(start, files, compression=zipfile.ZIP_STORED):
    stream = io.BytesIO(start)
    with zipfile.ZipFile(stream, "a", compression) as archive:
        for name, contents in files.items():
            archive.writestr(zipfile.ZipInfo(name), contents, compression)
    return stream.getvalue()
