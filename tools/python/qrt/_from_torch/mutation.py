"""Finds writes in place that can be seen other than through their own result."""

from collections import defaultdict

import torch
from torch.multiprocessing.reductions import StorageWeakRef


def _written(node: torch.fx.Node) -> list[torch.fx.Node]:
    schema = getattr(node.target, "_schema", None)
    given = dict(zip((a.name for a in schema.arguments), node.args, strict=False)) if schema else {}
    given |= node.kwargs
    return [
        given[argument.name]
        for argument in (schema.arguments if schema else ())
        if argument.alias_info and argument.alias_info.is_write and argument.name in given
    ]


def has_hidden_writes(program: torch.export.ExportedProgram) -> bool:
    """If not, `x.relu_()` and the like can be read as `x.relu()`."""
    position = {node: i for i, node in enumerate(program.graph.nodes)}
    inputs = set(program.graph_signature.user_inputs)
    sharing: dict[StorageWeakRef, list[torch.fx.Node]] = defaultdict(list)
    for node in program.graph.nodes:
        for target in _written(node):
            if not node.args or target is not node.args[0] or not isinstance(target, torch.fx.Node):
                return True
            for alias in sharing[StorageWeakRef(target.meta["val"].untyped_storage())]:
                is_state = alias.op == "placeholder" and alias.name not in inputs
                if is_state or any(position[user] > position[node] for user in alias.users):
                    return True
        value = node.meta.get("val")
        for part in value if isinstance(value, list | tuple) else [value]:
            if isinstance(part, torch.Tensor) and part.layout == torch.strided:
                sharing[StorageWeakRef(part.untyped_storage())].append(node)
    return False
