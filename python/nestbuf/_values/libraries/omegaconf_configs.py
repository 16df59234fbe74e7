"""OmegaConf's configs, with their interpolations unresolved.

An interpolation may point anywhere in the config that a node belongs to. So that whole config is
stored, with the path of the node in it.
"""

# mypy: disable-error-code="import-untyped, import-not-found"

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import omegaconf
from omegaconf import Container, DictConfig, OmegaConf

from ..._frameworks.type_rows import Node
from .parts import Parts, composite


def _containers(node: Any, path: list[Any]) -> Iterator[tuple[list[Any], Any]]:
    yield path, node
    content = node._content  # None, "???" or an interpolation may stand in for the items.
    items = content.items() if isinstance(content, dict) else ()
    for key, child in enumerate(content) if isinstance(content, list | tuple) else items:
        if isinstance(child, Container):
            yield from _containers(child, [*path, key])


def _settings(node: Any) -> dict[str, Any]:
    """The flags that were set on this node, and the name of its dataclass if it has one."""
    settings = dict(node._metadata.flags or {})
    schema = node._metadata.object_type
    if isinstance(node, DictConfig) and isinstance(schema, type) and schema is not dict:
        settings["schema"] = schema.__qualname__
    return settings


def _split(config: Any) -> Parts:
    root = config._get_root()
    path = next((path for path, node in _containers(root, []) if node is config), None)
    # A copy of a node still looks things up in its parent, but has no place there.
    root = config if path is None else root
    return {
        "content": OmegaConf.to_container(root, resolve=path is None),
        "path": path or [],
        "settings": [(at, own) for at, node in _containers(root, []) if (own := _settings(node))],
        "resolved": {name: dict(got) for name, got in OmegaConf.get_cache(root).items() if got},
    }


def _join(cls: Any, parts: Parts) -> Any:
    if not isinstance(parts["content"], dict | list | tuple):  # A string would be parsed as YAML.
        raise TypeError("the content is no container")
    root = OmegaConf.create(parts["content"], flags={"allow_objects": True})
    root._set_flag("allow_objects", None)
    nodes = {tuple(path): node for path, node in _containers(root, [])}
    for path, settings in parts["settings"]:
        for flag, value in settings.items():
            if flag != "schema":
                nodes[tuple(path)]._set_flag(flag, value)
    OmegaConf.get_cache(root).update(parts["resolved"])
    return nodes[tuple(parts["path"])]


VALUES = tuple(
    Node(getattr(omegaconf, name), composite(f"omegaconf.{name}", _split, _join))
    for name in ("DictConfig", "ListConfig", "TupleConfig")
    if hasattr(omegaconf, name)
)
