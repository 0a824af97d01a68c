# cython: annotation_typing=False
"""Finds the tensors in nested containers, and builds the same containers around others.

Plain Python, which the build compiles for speed.
"""

import dataclasses
import functools
import gc
from collections import OrderedDict, UserList, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from types import FrameType, FunctionType, MemberDescriptorType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from interop.errors import UnsupportedError
from interop.exchange import pytrees
from interop.views.protocols import Handle

# How to reach a child: the path of its parent, then a key or index, or an attribute's name.
Path = tuple[Any, Any, bool] | None

# Subclasses of these are read and filled by the base's own methods, since theirs may refuse a
# write, or pass it on to the original.
_BASES = (OrderedDict, defaultdict, dict, list, tuple, deque, SimpleNamespace, object)
_ATOMS = frozenset({str, bytes, int, float, bool, complex, type(None)})
# The search for hidden tensors does not enter code.
_CODE = (type, ModuleType, FunctionType, FrameType)
_MOST_REPEATS = 1 << 22
_DEEPEST = 200  # compiled code has no recursion limit to save its stack


def _is_container_type(kind: type) -> bool:
    """Whether it is opened by its own items and attributes, registered as a pytree or not."""
    containers = (Mapping, SimpleNamespace, list, tuple, deque, UserList, Handle)
    # transformers registers its caches only for export, and some in a way that takes only torch.
    is_cache = any(base.__module__ == "transformers.cache_utils" for base in kind.__mro__)
    return issubclass(kind, containers) or dataclasses.is_dataclass(kind) or is_cache


is_container_type: Callable[[type], bool] = functools.lru_cache(1024)(_is_container_type)


def path_text(path: Path) -> str:
    steps = []
    while path is not None:
        path, key, is_attribute = path
        steps.append(f".{key}" if is_attribute else f"[{key!r}]")
    return "x" + "".join(reversed(steps))


class _Branch:
    """A container, and those of its children that are tensors or have tensors in them."""

    def __init__(
        self,
        node: Any,
        path: Path,
        items: dict[Any, "int | _Branch"],
        attributes: dict[str, "int | _Branch"],
        lazy: bool = False,
        shown: dict[Any, "int | _Branch"] | None = None,
        opened: pytrees.Opened | None = None,
    ) -> None:
        self.node, self.path, self.items, self.attributes = node, path, items, attributes
        self.lazy = lazy  # a mapping that makes its items on demand, or keeps them out of reach
        self.shown = shown  # the items of a container that keeps them in its attributes
        self.opened = opened  # a container that its own library opened


class Tree:
    """The distinct tensors of a container, in order, with the first path to each.

    `classify` says True for a tensor, False for a plain leaf, and None for a container. Plain
    leaves are searched for hidden tensors if `strict`, and listed with the tensors if `every_leaf`.
    """

    def __init__(
        self,
        root: Any,
        classify: Callable[[Any], bool | None],
        strict: bool = True,
        every_leaf: bool = False,
    ) -> None:
        self._strict, self._every_leaf = strict, every_leaf
        self.tensors: list[Any] = []
        self.paths: list[Path] = []
        self._root, self._classify = root, classify
        self._seen: dict[int, int | _Branch | None] = {}  # by id
        self._met: list[Any] = []  # so that a lazy mapping's next item cannot reuse an id
        self._open: set[int] = set()
        self._searched: dict[int, Any] = {}  # by id: objects that hide no tensor
        self._has_repeats = False
        self._top = self._visit(root, None)

    def rebuild(self, replacements: list[Any]) -> Any:
        """The same structure around other tensors. The original is left as it is."""
        return self._root if self._top is None else _build(self._top, replacements, {})

    def untie(self, separate: set[int]) -> list[int]:
        """Make these tensors a new one at each further place that they have in the tree.

        Returns the index of each new tensor's original.
        """
        if not (separate and self._has_repeats) or self._top is None:
            return []
        counts: dict[int, int] = {}
        _check_repeats(_count(self._top, separate, counts))
        met: set[int] = set()
        originals: list[int] = []

        def spread(part: int | _Branch, path: Path) -> int | _Branch:
            if not _count(part, separate, counts):
                return part
            if isinstance(part, _Branch):
                items = {key: spread(c, (path, key, False)) for key, c in part.items.items()}
                extras = {key: spread(c, (path, key, True)) for key, c in part.attributes.items()}
                return _Branch(part.node, path, items, extras, part.lazy, None, part.opened)
            if part not in met:
                met.add(part)
                return part
            originals.append(part)
            self.paths.append(path)
            self.tensors.append(self.tensors[part])
            return len(self.tensors) - 1

        self._top = spread(self._top, None)
        return originals

    def places(self, as_shown: bool) -> dict[Path, int]:
        """The tensor at each path. `as_shown` goes by items, however they are kept."""
        found: dict[Path, int] = {}
        pending: list[tuple[int | _Branch, Path]] = [] if self._top is None else [(self._top, None)]
        if self._has_repeats and self._top is not None:
            _check_repeats(_count(self._top, set(range(len(self.tensors))), {}))
        for part, path in pending:
            if isinstance(part, int):
                found[path] = part
                continue
            items = part.shown if as_shown and part.shown else part.items
            pending += [(child, (path, key, False)) for key, child in items.items()]
            if items is part.items:
                pending += [(child, (path, key, True)) for key, child in part.attributes.items()]
        return found

    def _visit(self, node: Any, path: Path) -> int | _Branch | None:
        if type(node) in _ATOMS and not self._every_leaf:
            return None
        identity = id(node)
        if identity in self._seen:
            known = self._seen[identity]
            self._has_repeats |= known is not None
            return known
        kind = self._classify(node)
        part: int | _Branch | None = None
        if kind is False and type(node) not in _ATOMS:
            self._refuse_hidden_tensors(node, path)
        if kind or (kind is False and self._every_leaf):
            part = len(self.tensors)
            self.tensors.append(node)
            self.paths.append(path)
        elif kind is None:
            if identity in self._open:
                raise UnsupportedError(
                    f"{path_text(path)} contains itself, so it cannot be rebuilt; break the cycle"
                )
            if len(self._open) == _DEEPEST:
                raise UnsupportedError(
                    f"the container is nested too deeply, past {_DEEPEST} levels; flatten it"
                )
            self._open.add(identity)
            part = self._visit_container(node, path)
            self._open.remove(identity)
        self._seen[identity] = part
        self._met.append(node)
        return part

    def _visit_children(
        self, children: Iterable[tuple[Any, Any]], path: Path, are_attributes: bool
    ) -> dict[Any, int | _Branch]:
        parts = {}
        for key, child in children:
            if type(key) is not str and type(key) not in _ATOMS:
                self._refuse_hidden_tensors(key, path)
            if (part := self._visit(child, (path, key, are_attributes))) is not None:
                parts[key] = part
        return parts

    def _visit_container(self, node: Any, path: Path) -> _Branch | None:
        kind: Any = type(node)
        if kind is dict or kind is list or kind is tuple:
            items = self._visit_children(
                node.items() if kind is dict else enumerate(node), path, False
            )
            return _Branch(node, path, items, {}) if items else None
        if isinstance(node, Handle):
            return self._visit_contents(node._open(), path)
        if pytrees.is_group_type(kind):
            return self._visit_opened(node, path, pytrees.open_group(node))
        if not is_container_type(kind):
            return self._visit_opened(node, path, pytrees.open_registered(node))
        base = _base(node)
        # Such a container keeps its items in its attributes, if anywhere. They are visited as
        # items first, for the sake of their paths.
        indirect = base is object and isinstance(node, Mapping | UserList)
        if indirect:
            children = node.items() if isinstance(node, Mapping) else enumerate(node)
            items = self._visit_children(children, path, False)
            if not items:  # its attributes may well hold a cycle, such as a link to its parent
                self._refuse_hidden_tensors(node, path)
                return None
        else:
            items = self._visit_children(_items(node, base), path, False)
        attributes = self._visit_children(_attributes(node).items(), path, True)
        if indirect and not _tensors_in(items) <= _tensors_in(attributes):
            return _Branch(node, path, items, {}, lazy=True)
        if items or attributes:
            return _Branch(
                node, path, {} if indirect else items, attributes, shown=items if indirect else None
            )
        return None

    def _visit_contents(self, contents: Any, path: Path) -> _Branch:
        """They take their handle's place, even if they have no tensor."""
        as_they_are = pytrees.Opened({}, {}, lambda *_: contents)
        found = self._visit_container(contents, path)
        return found or _Branch(contents, path, {}, {}, opened=as_they_are)

    def _visit_opened(self, node: Any, path: Path, opened: pytrees.Opened) -> _Branch | None:
        items = self._visit_children(opened.items.items(), path, False)
        extras = self._visit_children(opened.attributes.items(), path, True)
        return _Branch(node, path, items, extras, opened=opened) if items or extras else None

    def _refuse_hidden_tensors(self, leaf: Any, path: Path) -> None:
        """Look into an object that cannot be rebuilt, and all that it refers to."""
        queue = deque([leaf] if self._strict else ())
        while queue:
            node = queue.popleft()
            if type(node) in _ATOMS or id(node) in self._searched or isinstance(node, _CODE):
                continue
            self._searched[id(node)] = node
            if str(type(node).__module__).startswith("numpy.random"):  # its arrays are its seed
                continue
            if not isinstance(node, np.generic) and self._classify(node):  # that is a mere number
                raise UnsupportedError(
                    f"{path_text(path)} holds a tensor in a key, a set or an object that interop "
                    "cannot rebuild, and it would be left behind; put it in a dict, list, "
                    "dataclass or registered pytree (for a model, pass its state_dict())"
                )
            queue.extend(gc.get_referents(node))


def _base(node: Any) -> Any:
    for base in _BASES:  # a generator would be slow
        if issubclass(type(node), base):
            return base


def _items(node: Any, base: Any) -> Iterable[tuple[Any, Any]]:
    if issubclass(base, dict):
        return base.items(node)  # type: ignore[no-any-return]
    return enumerate(base.__iter__(node)) if base in (list, tuple, deque) else ()


def _attributes(node: Any) -> dict[str, Any]:
    if getattr(node, "__dict__", None) is node:
        return {}
    found = dict(getattr(node, "__dict__", None) or ())
    for kind in type(node).__mro__:
        if "__slots__" in vars(kind):
            for name, slot in vars(kind).items():
                if isinstance(slot, MemberDescriptorType) and hasattr(node, name):
                    found[name] = slot.__get__(node)
    return found


def _tensors_in(parts: Mapping[Any, int | _Branch]) -> set[int]:
    found: set[int] = set()
    met: set[int] = set()
    pending = list(parts.values())
    while pending:
        part = pending.pop()
        if isinstance(part, int):
            found.add(part)
        elif id(part) not in met:
            met.add(id(part))
            pending += (*part.items.values(), *part.attributes.values())
    return found


def _count(part: int | _Branch, tensors: set[int], counts: dict[int, int]) -> int:
    """How many places these tensors have in a part."""
    if isinstance(part, int):
        return int(part in tensors)
    if id(part) not in counts:
        children = (*part.items.values(), *part.attributes.values())
        counts[id(part)] = sum([_count(child, tensors, counts) for child in children])
    return counts[id(part)]


def _check_repeats(count: int) -> None:
    if count > _MOST_REPEATS:
        raise UnsupportedError(
            f"the container repeats its parts so often that it needs over {_MOST_REPEATS:,} "
            "copies, one for each place; pass the distinct parts alone"
        )


def _build(part: int | _Branch, tensors: list[Any], built: dict[int, Any]) -> Any:
    if isinstance(part, int):
        return tensors[part]
    if id(part) not in built:
        items = {key: _build(child, tensors, built) for key, child in part.items.items()}
        extras = {name: _build(child, tensors, built) for name, child in part.attributes.items()}
        if part.opened is not None:
            made = _from_opened(part, part.opened, items, extras)
        elif part.lazy:
            made = _from_items(part.node, items)
        else:
            made = _clone(part.node, part.path, items, extras)
        built[id(part)] = made
    return built[id(part)]


def _from_opened(
    part: _Branch, opened: pytrees.Opened, items: dict[Any, Any], attributes: dict[str, Any]
) -> Any:
    try:
        return opened.rebuild(opened.items | items, opened.attributes | attributes)
    except Exception as error:  # its constructor may take only one framework's tensors
        raise UnsupportedError(
            f"{path_text(part.path)} is a {type(part.node).__name__}, whose unflatten function "
            f"refused the converted tensors ({error!r}); put them in a dict, list or dataclass"
        ) from error


def _from_items(node: Any, items: dict[Any, Any]) -> Any:
    """A mapping of the node's type if that can be made from a dict, and else the dict."""
    merged = {key: items[key] if key in items else node[key] for key in node}
    try:
        result = type(node)(merged)
        return result if all(result[key] is items[key] for key in items) else merged
    except Exception:  # its constructor wants something else, as that of numpy.load's wants a file
        return merged


def _clone(node: Any, path: Path, items: dict[Any, Any], attributes: dict[str, Any]) -> Any:
    """A shallow copy with some children replaced, made without running the class's own code."""
    kind = type(node)
    if kind is dict:
        return node | items
    if kind is list or kind is tuple:
        return kind([items.get(index, child) for index, child in enumerate(node)])
    base = _base(node)
    children = [(key, items.get(key, child)) for key, child in _items(node, base)]
    values = [child for _, child in children]
    try:
        result = tuple.__new__(kind, values) if base is tuple else base.__new__(kind)
    except TypeError as error:
        if base is tuple:  # a struct sequence, such as torch.max returns
            return kind(values)
        raise UnsupportedError(
            f"{path_text(path)} is a {kind.__name__}, which interop cannot rebuild; put its "
            "tensors in a dict, list or dataclass"
        ) from error
    if base is list:
        list.extend(result, values)
    elif base is deque:
        deque.__init__(result, values, node.maxlen)
    elif issubclass(base, dict):
        if base is defaultdict:
            defaultdict.__init__(result, node.default_factory)
        for key, child in children:
            base.__setitem__(result, key, child)
    if getattr(node, "__dict__", None) is node:  # a dict whose keys are its attributes
        object.__setattr__(result, "__dict__", result)
    for name, value in (_attributes(node) | attributes).items():
        if name in getattr(node, "__dict__", ()):
            vars(result)[name] = value
        else:
            object.__setattr__(result, name, value)
    return result
