"""Finds the tensors in nested containers, and builds the same containers around others."""

import copy
import dataclasses
from collections import ChainMap, UserDict, UserList, deque
from collections.abc import Callable, Iterable, Mapping
from collections.abc import Set as AbstractSet
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

from interop.errors import UnsupportedError

# How to reach a child: the path of its parent, then a key or index, or an attribute's name.
Path = tuple[Any, Any, bool] | None
_SEQUENCES = (list, tuple, deque, UserList)
_SEARCH_LIMIT = 1000


def is_container_type(kind: type) -> bool:
    containers = (Mapping, SimpleNamespace, *_SEQUENCES)
    return issubclass(kind, containers) or dataclasses.is_dataclass(kind)


def path_text(path: Path) -> str:
    steps = []
    while path is not None:
        path, key, is_attribute = path
        steps.append(f".{key}" if is_attribute else f"[{key!r}]")
    return "x" + "".join(reversed(steps))


def _attributes(node: Any) -> dict[str, Any]:
    found = dict(getattr(node, "__dict__", ()))
    for kind in type(node).__mro__:
        slots = vars(kind).get("__slots__", ())
        for name in [slots] if isinstance(slots, str) else slots:
            if not name.startswith("__") and hasattr(node, name):
                found[name] = getattr(node, name)
    return found


@dataclasses.dataclass(slots=True)
class _Branch:
    """A container, and those of its children that are tensors or have tensors in them."""

    node: Any
    items: dict[Any, Any] = dataclasses.field(default_factory=dict)
    attributes: dict[str, Any] = dataclasses.field(default_factory=dict)


class Tree:
    """The distinct tensors of a container, in order, with the first path to each.

    `classify` says True for a tensor, False for a plain leaf, and None for a container.
    """

    def __init__(self, root: Any, classify: Callable[[Any], bool | None]) -> None:
        self.tensors: list[Any] = []
        self.paths: list[Path] = []
        self._root, self._classify = root, classify
        self._seen: dict[int, int | _Branch] = {}
        self._open: set[int] = set()
        try:
            self._top = self._visit(root, None)
        except RecursionError:
            raise UnsupportedError("the container is nested too deeply; flatten it") from None

    def rebuild(self, replacements: list[Any]) -> Any:
        """The same structure around other tensors. The original is left as it is."""
        built: dict[int, Any] = {}

        def build(part: int | _Branch) -> Any:
            if isinstance(part, int):
                return replacements[part]
            if id(part) not in built:
                items = {key: build(child) for key, child in part.items.items()}
                attributes = {name: build(child) for name, child in part.attributes.items()}
                built[id(part)] = _replace(part.node, items, attributes)
            return built[id(part)]

        return self._root if self._top is None else build(self._top)

    def _visit(self, node: Any, path: Path) -> int | _Branch | None:
        found = self._seen.get(id(node))
        if found is not None:
            return found
        kind = self._classify(node)
        if kind:
            self._seen[id(node)] = index = len(self.tensors)
            self.tensors.append(node)
            self.paths.append(path)
            return index
        if kind is None:
            return self._visit_container(node, path)
        if hasattr(node, "__dict__") or hasattr(node, "__slots__") or isinstance(node, AbstractSet):
            self._refuse_hidden_tensors(node, path)
        return None

    def _visit_container(self, node: Any, path: Path) -> _Branch | None:
        if id(node) in self._open:
            raise UnsupportedError(
                f"{path_text(path)} contains itself, so it cannot be rebuilt; break the cycle"
            )
        self._open.add(id(node))
        branch = _Branch(node)
        for key, child in _items(node):
            if type(key) is not str and type(key) is not int:
                self._refuse_hidden_tensors([key], path)
            if (part := self._visit(child, (path, key, False))) is not None:
                branch.items[key] = part
        for name, child in _extras(node).items():
            if (part := self._visit(child, (path, name, True))) is not None:
                branch.attributes[name] = part
        self._open.remove(id(node))
        if not (branch.items or branch.attributes):
            return None
        self._seen[id(node)] = branch
        return branch

    def _refuse_hidden_tensors(self, leaf: Any, path: Path) -> None:
        """Look a little way into an object that cannot be rebuilt, nearest parts first."""
        queue = deque([leaf])
        seen: dict[int, Any] = {}
        while queue and len(seen) < _SEARCH_LIMIT:
            node = queue.popleft()
            if id(node) in seen or isinstance(node, type | ModuleType | FunctionType | str):
                continue
            seen[id(node)] = node
            if self._classify(node):
                raise UnsupportedError(
                    f"{path_text(path)} holds a tensor in a key, a set or an object that interop "
                    "cannot rebuild, and it would be left behind; put it in a dict, list or "
                    "dataclass (for a model, pass its state_dict())"
                )
            queue.extend(node if isinstance(node, set | frozenset) else ())
            queue.extend(child for _, child in _items(node))
            queue.extend(_attributes(node).values())


def _items(node: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(node, Mapping):
        return node.items()
    return enumerate(node) if isinstance(node, _SEQUENCES) else ()


def _extras(node: Any) -> dict[str, Any]:
    """The attributes that hold data of their own, and are not just where the items are kept."""
    if type(node) in (dict, list, tuple) or getattr(node, "__dict__", None) is node:
        return {}
    attributes = _attributes(node)
    if isinstance(node, UserDict | UserList):
        del attributes["data"]
    elif isinstance(node, Mapping) and not isinstance(node, dict):
        return {}
    return attributes


def _replace(node: Any, items: dict[Any, Any], attributes: dict[str, Any]) -> Any:
    kind = type(node)
    if isinstance(node, tuple):
        values = [items.get(index, child) for index, child in enumerate(node)]
        try:
            result = tuple.__new__(kind, values)
        except TypeError:  # a struct sequence, such as torch.max returns
            result = kind(values)
        getattr(result, "__dict__", {}).update(getattr(node, "__dict__", ()))
    elif isinstance(node, Mapping) and not isinstance(node, dict | UserDict | ChainMap):
        # A shallow copy would share the place where such a mapping keeps its items.
        merged = {key: items[key] if key in items else node[key] for key in node}
        try:
            return kind(merged)
        except Exception:  # a lazy mapping over a file, such as numpy.load's
            return merged
    else:
        result = copy.copy(node)
        if getattr(node, "__dict__", None) is node:
            result.__dict__ = result
        for key, value in items.items():
            result[key] = value
    for name, value in attributes.items():
        object.__setattr__(result, name, value)  # frozen dataclasses too
    return result
