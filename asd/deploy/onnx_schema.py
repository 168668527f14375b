"""The few fields of ONNX's messages that the runtime reads. Protobuf keeps all other fields as they are.

The `onnx` package has the whole schema, but importing it takes longer than all the rest of a first verdict.
"""

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto
_ONE, _MANY = _Field.LABEL_OPTIONAL, _Field.LABEL_REPEATED

# The numbers are those of onnx.proto.
_MESSAGES = {
    "Entry": [(_ONE, "string", "key", 1), (_ONE, "string", "value", 2)],
    "Value": [(_ONE, "string", "name", 1)],
    "Tensor": [(_ONE, "string", "name", 8)],
    "Attribute": [(_ONE, "Graph", "g", 6)],
    "Node": [(_MANY, "string", "output", 2), (_ONE, "string", "op_type", 4), (_MANY, "Attribute", "attribute", 5)],
    "Graph": [
        (_MANY, "Node", "node", 1),
        (_ONE, "string", "name", 2),
        (_MANY, "Tensor", "initializer", 5),
        (_MANY, "Value", "input", 11),
        (_MANY, "Value", "output", 12),
        (_MANY, "Value", "value_info", 13),
    ],
    "Model": [
        (_ONE, "string", "producer_name", 2),
        (_ONE, "Graph", "graph", 7),
        (_MANY, "Entry", "metadata_props", 14),
    ],
}


def _model_class() -> type:
    file = descriptor_pb2.FileDescriptorProto(name="asd.proto", package="asd")
    for message, fields in _MESSAGES.items():
        own = file.message_type.add(name=message)
        for label, kind, name, number in fields:
            field = own.field.add(name=name, number=number, label=label, type=_Field.TYPE_STRING)
            if kind != "string":
                field.type, field.type_name = _Field.TYPE_MESSAGE, f".asd.{kind}"
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("asd.Model"))


Model = _model_class()
"""Parses and writes an ONNX `ModelProto`."""
