"""The names under which an encoder's weights are stored.

transformers renames a model's modules between versions. The names in the published files stay, and every version knows
how they map to its own, so those are the ones that asd stores.
"""

import json
import re
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor

from asd.nn.encoder_families import AST, Settings, TimmAudio, rebuilt

_KEY = re.compile(r"(.*?)((?:\.base_layer|\.lora_.*)?\.[^.]+)")
_FORMAT_1 = {
    r"^layers\.": "encoder.layer.",
    r"\.q_proj$": ".attention.query",
    r"\.k_proj$": ".attention.key",
    r"\.v_proj$": ".attention.value",
    r"\.o_proj$": ".output.dense",
    r"\.mlp\.fc1$": ".intermediate.dense",
    r"\.mlp\.fc2$": ".output.dense",
}
"""Format 1 has the installed version's names. These lead from AST's in transformers 5.27 to the published ones."""


def to_published(encoder: Any, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    """Rename an encoder's weights in place. It is a post-hook of `state_dict`.

    Args:
        encoder: The `Encoder`.
        state: The tensors that are being collected.
        prefix: The encoder's place among them.
        *_: The hook's other arguments.
    """
    published = _published_names(json.dumps(encoder.family.settings))
    _rename(state, f"{prefix}model.", lambda module: published.get(module, module))


def to_installed(encoder: Any, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    """Undo `to_published`. It is a pre-hook of `load_state_dict`.

    Args:
        encoder: The `Encoder`.
        state: The tensors that are being loaded.
        prefix: The encoder's place among them.
        *_: The hook's other arguments.
    """
    installed = {stored: own for own, stored in _published_names(json.dumps(encoder.family.settings)).items()}

    def name_of(module: str) -> str:
        published = module
        for pattern, replacement in _FORMAT_1.items() if isinstance(encoder.family, AST) else ():
            published = re.sub(pattern, replacement, published)
        return installed.get(published, module)

    _rename(state, f"{prefix}model.", name_of)


def _rename(state: dict[str, Tensor], prefix: str, name_of: Callable[[str], str]) -> None:
    """Each key is a module's path, and then the tensor's name with anything that LoRA has put between them."""
    for key in [key for key in state if key.startswith(prefix)]:
        match = _KEY.fullmatch(key.removeprefix(prefix))
        state[prefix + name_of(match[1]) + match[2] if match else key] = state.pop(key)


@cache
def _published_names(described: str) -> dict[str, str]:
    """Give each module's published path by its installed one, as `save_pretrained` would write it."""
    settings: Settings = json.loads(described)
    if settings["model_type"] == TimmAudio.name:
        return {}
    from transformers.core_model_loading import revert_weight_conversion

    with torch.device("meta"):
        model = rebuilt(settings).model
    keys = list(model.state_dict())
    marked = revert_weight_conversion(model, {key: torch.tensor(number) for number, key in enumerate(keys)})
    return {keys[int(number)].rpartition(".")[0]: key.rpartition(".")[0] for key, number in marked.items()}
