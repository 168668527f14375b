"""ONNX graphs: a module that scores one window, and the loop around it that takes any batch of any length."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import nn

from asd.audio import WHOLE
from asd.audio.streams import longest_merged
from asd.deploy.model_file import LARGEST_MESSAGE, PRODUCER, WEIGHTS_KEY, WINDOW, checksum_entry
from asd.deploy.tracing import OPSET, trace

_LARGEST_FILE = LARGEST_MESSAGE - 2**27  # less room for the graph

_LOOP = """
<ir_version: 10, opset_import: ["" : {opset}]>
asd (float[batch, samples{channels}] waveform) => ({outputs}) {{
    shape = Shape(waveform)
    batch = Gather(shape, zero)
    samples = Gather(shape, one)
    beyond = Sub(samples, whole)
    is_long = Greater(samples, longest_whole)
    rounded_up = Add(beyond, hop_less_one)
    hops = Div(rounded_up, hop)
    passed = Mul(hops, hop)
    rest = Sub(samples, passed)
    is_apart = Greater(rest, longest_merged)
    ending = Where(is_apart, two, one)
    counted = Add(hops, ending)
    many = Max(counted, two)
    count = Where(is_long, many, one)
    length = Where(is_long, window, samples)
    final_start = Sub(samples, length)
    last = Sub(count, one)
    total = Mul(batch, count)
    {results} = Loop(total, "") <body = each (int64 number, bool going) => (bool still_going) {{
        still_going = Identity(going)
        row = Div(number, count)
        place = Mod(number, count)
        is_last = Equal(place, last)
        regular_start = Mul(place, hop)
        start = Where(is_last, final_start, regular_start)
        row_list = Unsqueeze(row, axis0)
        start_list = Unsqueeze(start, axis0)
        length_list = Unsqueeze(length, axis0)
        starts = Concat <axis = 0> (row_list, start_list)
        sizes = Concat <axis = 0> (axis1, length_list)
        ends = Add(starts, sizes)
        {window} = Slice(waveform, starts, ends)
    }}>
    {after}
}}
"""
_ARRAY_LOOP = """
<ir_version: 10, opset_import: ["" : {opset}]>
asd (float[batch, {bins}, {frames}] features) => ({outputs}) {{
    shape = Shape(features)
    batch = Gather(shape, zero)
    count = Identity(one)
    length = Gather(shape, two)
    {results} = Loop(batch, "") <body = each (int64 number, bool going) => (bool still_going) {{
        still_going = Identity(going)
        row = Unsqueeze(number, axis0)
        {window} = Gather(features, row)
    }}>
    {after}
}}
"""


def trace_window(
    module: nn.Module,
    outputs: Sequence[str],
    shortest: int,
    usual: int,
    channels: int = 1,
    prefix: str = WINDOW.prefix,
    branchless: bool = False,
) -> onnx.ModelProto:
    """Export a module that takes one window of any length.

    Args:
        module: It takes a waveform of shape (1, samples).
        outputs: The names of its outputs.
        shortest: The fewest samples that the graph must take.
        usual: The length in samples of the example that is traced.
        channels: With more than one, the waveform has the shape (1, samples, channels).
        prefix: It is put before every name in the graph.
        branchless: See `asd.deploy.tracing.trace`.

    Returns:
        A graph from `window` to the outputs.
    """
    example = 0.02 * torch.randn(1, usual, channels, generator=torch.Generator().manual_seed(0)).squeeze(2)
    return trace(
        module, {"window": example}, ({1: torch.export.Dim.DYNAMIC(min=shortest)},), outputs, prefix, branchless
    )


def chained(first: onnx.ModelProto, second: onnx.ModelProto) -> onnx.ModelProto:
    """Feed one graph's only output to another's only input.

    Args:
        first: What `trace` gave. It is changed in place.
        second: What `trace` gave, with another prefix.

    Returns:
        A graph from the first one's input to the second one's outputs.
    """
    graph, (given,), (taken,) = first.graph, first.graph.output, second.graph.input
    graph.node.extend([onnx.helper.make_node("Identity", [given.name], [taken.name]), *second.graph.node])
    graph.initializer.extend(second.graph.initializer)
    graph.value_info.extend([given, taken])
    del graph.output[:]
    graph.output.extend(second.graph.output)
    first.functions.extend(second.functions)
    return first


def over_windows(
    inner: onnx.ModelProto,
    window: int | None,
    outputs: str,
    after: str,
    last: onnx.ModelProto | None = None,
    whole: float = WHOLE,
) -> onnx.ModelProto:
    """Run a graph on each window that `asd.audio.slide` would cut from a batch of waveforms.

    Args:
        inner: What `trace_window` gave.
        window: The length of a window in samples, or None to run on whole clips.
        outputs: The model's outputs, as ONNX text.
        after: ONNX text that makes them. It finds each inner output stacked as `all_NAME`, the number of clips as
            `batch`, the windows per clip as `count`, and the samples per window as `length`.
        last: A graph that `after` feeds and reads.
        whole: A clip of up to this many windows is taken as one.

    Returns:
        A model whose input is `waveform`, of shape (batch, samples), or with the inner graph's channels after them.
    """
    window = window or 2**60
    sizes = {"window": window, "whole": int(WHOLE * window), "hop": window // 2, "hop_less_one": window // 2 - 1}
    sizes |= {"longest_whole": int(whole * window), "longest_merged": longest_merged(window, whole)}
    channels = "".join(f", {size.dim_value}" for size in inner.graph.input[0].type.tensor_type.shape.dim[2:])
    return _looped(inner, _LOOP, sizes, last, outputs=outputs, after=after, channels=channels)


def over_arrays(
    inner: onnx.ModelProto, shape: tuple[int, int], outputs: str, after: str, last: onnx.ModelProto | None = None
) -> onnx.ModelProto:
    """Run a graph on each array of a batch of precomputed features.

    Args:
        inner: A graph from `inner_window`, a batch of one.
        shape: The arrays' bins and frames.
        outputs: The model's outputs, as ONNX text.
        after: ONNX text that makes them. It finds each inner output stacked as `all_NAME`.
        last: A graph that `after` feeds and reads.

    Returns:
        The model.
    """
    return _looped(inner, _ARRAY_LOOP, {}, last, outputs=outputs, after=after, bins=shape[0], frames=shape[1])


def _looped(
    inner: onnx.ModelProto, template: str, sizes: Mapping[str, int], last: onnx.ModelProto | None, **fields: object
) -> onnx.ModelProto:
    results = ", ".join(output.name.replace(WINDOW.prefix, "all_", 1) for output in inner.graph.output)
    text = template.format(opset=OPSET, results=results, window=inner.graph.input[0].name, **fields)
    model = onnx.parser.parse_model(text)
    body = next(node for node in model.graph.node if node.op_type == "Loop").attribute[0].g
    body.output.extend(inner.graph.output)
    body.value_info.extend([*inner.graph.input, *inner.graph.value_info])  # the runtime needs each stage's types
    body.node.extend(inner.graph.node)
    body.initializer.extend(inner.graph.initializer)
    model.functions.extend(inner.functions)
    integers = {"zero": 0, "one": 1, "two": 2, "axis0": [0], "axis1": [1], **sizes}
    arrays = {name: np.array(value, np.int64) for name, value in integers.items()}
    used = {name for node in (*model.graph.node, *body.node) for name in node.input}
    model.graph.initializer.extend(numpy_helper.from_array(a, name) for name, a in arrays.items() if name in used)
    if last:
        ahead = next(index for index, node in enumerate(model.graph.node) if last.graph.output[0].name in node.input)
        for offset, node in enumerate(last.graph.node):
            model.graph.node.insert(ahead + offset, node)
        model.graph.initializer.extend(last.graph.initializer)
        model.graph.value_info.extend([*last.graph.input, *last.graph.output])
    return model


def save(model: onnx.ModelProto, path: Path, metadata: Mapping[str, object], weights_name: str) -> None:
    """Write a model and its checksum as one file, or with its weights in a second file if it exceeds ONNX's size limit.

    Args:
        model: What `over_windows` or `over_arrays` gave. Its producer and properties are set in place.
        path: The ONNX file.
        metadata: The model's properties, which are stored as text.
        weights_name: The name of the second file, beside `path`.
    """
    body = next(node for node in model.graph.node if node.op_type == "Loop").attribute[0].g
    large = sum(len(tensor.raw_data) for tensor in body.initializer) > _LARGEST_FILE
    properties = {key: str(value) for key, value in metadata.items()} | ({WEIGHTS_KEY: weights_name} if large else {})
    model.producer_name = PRODUCER
    onnx.helper.set_model_props(model, properties)
    onnx.save_model(model, path, save_as_external_data=large, location=weights_name)
    with path.open("ab") as file:
        file.write(checksum_entry(path.read_bytes(), path.with_name(weights_name) if large else None))
