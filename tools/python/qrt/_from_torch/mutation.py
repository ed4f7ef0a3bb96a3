"""Finds writes in place that can be seen other than through their own result."""

from collections import defaultdict
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef


def written_arguments(op: Any, args: Any, kwargs: Any) -> list[Any]:
    schema = getattr(op, "_schema", None)
    given = dict(zip((a.name for a in schema.arguments), args, strict=False)) if schema else {}
    given |= kwargs
    return [
        given[argument.name]
        for argument in (schema.arguments if schema else ())
        if argument.alias_info and argument.alias_info.is_write and argument.name in given
    ]


def has_hidden_writes(program: torch.export.ExportedProgram, knows_views: bool) -> bool:
    """If not, `x.relu_()` and the like can be read as `x.relu()`.

    A program from a file has forgotten which of its tensors share memory.
    """
    position = {node: i for i, node in enumerate(program.graph.nodes)}
    inputs = set(program.graph_signature.user_inputs)
    sharing: dict[StorageWeakRef, list[torch.fx.Node]] = defaultdict(list)
    for node in program.graph.nodes:
        for target in written_arguments(node.target, node.args, node.kwargs):
            is_first = node.args and target is node.args[0] and isinstance(target, torch.fx.Node)
            if not knows_views or not is_first:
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
