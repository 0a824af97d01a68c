# cython: annotation_typing=False
"""Parts a container into its tensors and a hashable outline of everything else."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from interop.errors import ArgumentError
from interop.exchange import pytrees, trees

#: None for a tensor. Else a kind, its keys or its value, and the outlines of its children.
Outline = tuple[Any, Any, tuple[Any, ...]] | None
#: True for a tensor, False for a static value, None for a container.
Classify = Callable[[Any], bool | None]

_STATIC = "static"


def flatten(node: Any, classify: Classify, tensors: list[Any]) -> Outline:
    """Appends the tensors. The outline holds none, so it may be kept."""
    kind = type(node)
    if kind is tuple or kind is list:
        return kind, None, tuple([flatten(child, classify, tensors) for child in node])
    if kind is dict:
        children = [flatten(child, classify, tensors) for child in node.values()]
        return kind, tuple(node), tuple(children)
    found = classify(node)
    if found:
        tensors.append(node)
        return None
    if found is None:
        shell, children = _opened(node)
        return _Shell, shell, tuple([flatten(child, classify, tensors) for child in children])
    # 1, 1.0 and True are equal, and so are 0.0 and -0.0.
    return _STATIC, (node, kind, repr(node) if isinstance(node, float | complex) else None), ()


def unflatten(outline: Outline, tensors: Iterator[Any]) -> Any:
    if outline is None:
        return next(tensors)
    kind, detail, outlines = outline
    if kind is _STATIC:
        return detail[0]
    children = [unflatten(child, tensors) for child in outlines]
    if kind is dict:
        return dict(zip(detail, children, strict=True))
    return detail.around(children) if kind is _Shell else kind(children)


def static_values(outline: Outline) -> Iterator[Any]:
    if outline is not None:
        kind, detail, outlines = outline
        if kind is _STATIC:
            yield detail[0]
        for child in outlines:
            yield from static_values(child)


def count(outline: Outline) -> int:
    return 1 if outline is None else sum(map(count, outline[2]))


def pick(outline: Outline, node: Any, name: str) -> list[Any]:
    """What `node` has in the place of each tensor. None stands for all those below it."""
    if outline is None or node is None or not count(outline):
        return [node] * count(outline)
    kind, detail, outlines = outline
    children = None
    if kind is dict and isinstance(node, dict):
        children = [node[key] for key in detail] if node.keys() == set(detail) else None
    elif isinstance(node, tuple | list) and (kind is not _Shell or issubclass(detail.kind, tuple)):
        children = list(node)
    elif kind is _Shell and type(node) is detail.kind:
        shell, children = _opened(node)
        children = children if shell.paths == detail.paths else None
    if children is None or len(children) != len(outlines):
        wanted = unflatten(outline, itertools.repeat(...))
        raise ArgumentError(f"{name} has a {type(node).__name__} that is not like {wanted!r}")
    pairs = zip(outlines, children, strict=True)
    return [leaf for child, part in pairs for leaf in pick(child, part, name)]


def _one_level(node: Any) -> trees.Tree:
    tree = trees.Tree(node, lambda child: None if child is node else False, False, True)
    tree.untie(set(range(len(tree.tensors))))
    return tree


def _places(tree: trees.Tree) -> dict[str, int]:
    """By text, in which the keys 1 and True differ."""
    return {trees.path_text(path): index for path, index in tree.places(False).items()}


def _opened(node: Any) -> tuple["_Shell", list[Any]]:
    tree = _one_level(node)
    places = _places(tree)
    return _Shell(node, tree, places), [tree.tensors[index] for index in places.values()]


def _frozen(context: Any) -> Any:
    """torch's pytrees keep lists and dicts beside their children."""
    if isinstance(context, dict):
        context = list(context.items())
    return tuple(map(_frozen, context)) if isinstance(context, list | tuple) else context


class _Shell:
    """One level of a container that is not a plain tuple, list or dict, less its children."""

    def __init__(self, node: Any, tree: trees.Tree, places: dict[str, int]) -> None:
        self.kind, self.paths = type(node), tuple(places)
        registered = not trees.is_container_type(self.kind) and pytrees.is_registered(node)
        context = _frozen(pytrees.open_registered(node).context) if registered else None
        self._key = self.kind, self.paths, context
        self._empty = _one_level(tree.rebuild([object() for _ in tree.tensors]))

    def around(self, children: list[Any]) -> Any:
        places = _places(self._empty)
        by_index = {places[path]: child for path, child in zip(self.paths, children, strict=True)}
        return self._empty.rebuild([by_index[index] for index in range(len(by_index))])

    def __hash__(self) -> int:
        return hash(self._key[:2])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Shell) and self._key == other._key
