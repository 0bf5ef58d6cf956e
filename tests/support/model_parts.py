"""Cuts parts out of a model, through the C API."""

from redpoll import _arrays, _model
from redpoll._arguments import c_strings
from redpoll._native import create, ffi, lib, options, text


def extract(model, inputs, outputs):
    """The bytes of the part between two dicts of arrays."""
    fields, held = {}, []
    for kind, arrays in (("input", inputs), ("output", outputs)):
        names, strings = c_strings(arrays, "a name")
        tensors = [_arrays.wrap(array) for array in arrays.values()]
        values = ffi.new("rp_tensor *[]", tensors)
        fields |= {f"{kind}s": names, f"{kind}_values": values, f"{kind}_count": len(arrays)}
        held += [strings, tensors]
    part = create("rp_model", lib.rp_model_extract, model, options("rp_model_part", **fields))
    info = lib.rp_model_get_info(part)
    return ffi.buffer(info.file, info.file_size)[:]


def varying_steps(model, inputs):
    """Maps the first output of each node that depends on `inputs` to those of its own that do."""
    steps = {}
    for step in _model.each(lib.rp_model_get_node, model):
        reads = [text(read) for read in step.inputs[0 : step.input_count]]
        if reads := [read for read in reads if read in inputs or read in steps]:
            steps[text(step.outputs[0])] = reads
    return steps
