"""Turning a torch module into an ONNX graph, by either of torch's two exporters."""

import contextlib
import io
import logging
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
import torch
from torch import Tensor, nn

from asd.deploy.model_file import session_options
from asd.errors import AsdError

log = logging.getLogger(__name__)

OPSET = 20

FreeSizes = tuple[dict[int, Any] | None, ...] | None
"""The `dynamic_shapes` of `torch.onnx.export`, or None if all shapes are fixed."""


def trace(
    module: nn.Module,
    inputs: Mapping[str, Tensor],
    free_sizes: FreeSizes,
    outputs: Sequence[str],
    prefix: str,
    branchless: bool = False,
) -> onnx.ModelProto:
    """Export a module to ONNX.

    `torch.export` proves that a graph holds for every size, which takes half a minute for the default recipe. The
    TorchScript exporter records one run in a second, and proves nothing. It is deprecated, so nothing depends on it:
    if it fails or is gone, the other one is used.

    Args:
        module: The module. It is put in evaluation mode.
        inputs: An example of each argument, by the name of the graph's input.
        free_sizes: The dimensions of each input that may have any size.
        outputs: The names of the outputs.
        prefix: It is put before every name in the graph.
        branchless: The module is known to run the same operations whatever its input, so one run may be recorded.

    Returns:
        The graph.
    """
    model = None
    with _quietly(), torch.no_grad():
        if branchless:
            try:
                model = _simplified(_recorded(module.eval(), inputs, free_sizes, outputs))
            except Exception:
                log.debug("The TorchScript exporter failed, so torch.export is used.", exc_info=True)
        model = model or _proven(module.eval(), inputs, free_sizes, outputs)
    del model.graph.value_info[:]
    onnx.compose.add_prefix(model, prefix, inplace=True)
    for node in model.graph.node:  # the exporters record local source paths in them
        node.ClearField("metadata_props")
        node.ClearField("doc_string")
    for value in (*model.graph.input, *model.graph.output):  # another graph may use the same names for other sizes
        for size in value.type.tensor_type.shape.dim:
            size.ClearField("dim_param")
    return model


def _proven(
    module: nn.Module, inputs: Mapping[str, Tensor], free_sizes: FreeSizes, outputs: Sequence[str]
) -> onnx.ModelProto:
    from onnxscript import optimizer  # slow to import

    try:
        program = torch.onnx.export(
            module,
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_shapes=free_sizes,
            opset_version=OPSET,
            dynamo=True,
            optimize=False,  # the optimiser takes the tiny floors under our logarithms for zero, and drops them
            verbose=False,
        )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise AsdError(f"a part of this network does not export to ONNX for every clip length: {cause}") from None
    assert program is not None
    optimizer.fold_constants(program.model)  # or the runtime warns of each cast that it cannot fold
    optimizer.remove_unused_nodes(program.model)
    return program.model_proto


def _recorded(module: nn.Module, inputs: Mapping[str, Tensor], free_sizes: FreeSizes, outputs: Sequence[str]) -> bytes:
    torch.onnx.register_custom_op_symbolic("aten::mT", _transposed, OPSET)
    torch.onnx.register_custom_op_symbolic("aten::unflatten", _unflattened, OPSET)
    content = io.BytesIO()
    torch.onnx.export(
        module,
        tuple(inputs.values()),
        content,  # type: ignore[arg-type]
        input_names=list(inputs),
        output_names=list(outputs),
        dynamic_axes={name: list(free) for name, free in zip(inputs, free_sizes or (), strict=False) if free},
        opset_version=OPSET,
        dynamo=False,
    )
    return content.getvalue()


def _transposed(graph: Any, matrices: Any) -> Any:
    *batch, rows, columns = range(matrices.type().dim())
    return graph.op("Transpose", matrices, perm_i=[*batch, columns, rows])


def _unflattened(graph: Any, values: Any, axis: Any, sizes: Any) -> Any:
    """The exporter's own translation loses track of the free sizes, and then takes those of the example for fixed."""
    rank, shape = values.type().dim(), graph.op("Shape", values)
    place = int(axis.node().t("value")) % rank

    def kept(*axes: int) -> list[Any]:
        return [graph.op("Gather", shape, graph.op("Constant", value_t=torch.tensor([own]))) for own in axes]

    return graph.op(
        "Reshape", values, graph.op("Concat", *kept(*range(place)), sizes, *kept(*range(place + 1, rank)), axis_i=0)
    )


def _simplified(content: bytes) -> onnx.ModelProto:
    """Fold constants once, in place of at every start. ONNX Runtime's basic level gives only standard operators."""
    with tempfile.TemporaryDirectory() as scratch:
        options = session_options()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(Path(scratch, "model.onnx"))
        onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        return onnx.load(options.optimized_model_filepath)


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The exporters' notes are about torch's internals, and nothing that a user can act on."""
    loggers = {logger: logger.level for logger in map(logging.getLogger, ("torch.onnx", "onnxscript"))}
    try:
        for logger in loggers:
            logger.setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        for logger, level in loggers.items():
            logger.setLevel(level)
