"""A graph with its chains found, ready to run."""

import itertools
import operator
from collections import Counter
from dataclasses import dataclass
from typing import Any

import torch

from faltung.torch import _calls
from faltung.torch._chain import Chain
from faltung.torch._geometry import dense_strides
from faltung.torch._graph import Graph, Node, fill, slot_of, slots_in
from faltung.torch._hidden import Hidden, has_one_layout, reveal
from faltung.torch._layers import Conv, Norm, can_fold, sources
from faltung.torch._packing import PackingGroup, packing_of


@dataclass(eq=False)
class _Pool:
    """Lets a hidden layout through. PyTorch also pools several times faster in channels-last."""

    node: Node
    source: int
    result: int
    may_hide: bool = False

    def reads(self) -> list[int]:
        return [self.source]

    def run(self, slots: list[Any]) -> Any:
        x = slots[self.source]
        if (
            type(x) is not Hidden
            or len(x.description.shape) != _calls.POOLS[self.node.function] + 2
        ):
            return self.node.run({self.source: reveal(x)})
        y = self.node.run({self.source: x.view()})
        if x.description.strides == x.description.eager_strides:
            return y
        if self.may_hide and not has_one_layout(y.shape):
            return Hidden.adopt(y, dense_strides(y.shape, False))
        return y.clone(memory_format=torch.contiguous_format)


Step = Node | Chain | _Pool


class _Fuser:
    """Joins only neighbouring nodes, so nothing changes its order, and only through results that
    nothing else reads, so it makes no difference which nodes work in place."""

    def __init__(self, graph: Graph) -> None:
        self._waiting = graph.nodes[::-1]
        self._uses = Counter(slot for node in graph.nodes for slot in node.reads())
        self._uses.update(slots_in(graph.output))
        self._fresh: set[int] = set()  # the chains' results, which share memory with nothing

    def steps(self) -> list[Step]:
        steps: list[Step] = []
        while self._waiting:
            node = self._waiting.pop()
            source = slot_of(node.args[0]) if node.args else None
            if source is None or node.reads() != [source]:
                steps.append(node)
            elif isinstance(node.function, Conv):
                steps.append(self._chain(node.function, node, source))
            elif node.function in _calls.POOLS and self._gives_one_tensor(node):
                steps.append(_Pool(node, source, node.result))
            else:
                steps.append(node)
        return steps

    @staticmethod
    def _gives_one_tensor(pool: Node) -> bool:
        wants_indices = pool.kwargs.get("return_indices") or (len(pool.args) > 6 and pool.args[6])
        return not wants_indices

    def _follower(self, nodes: list[Node]) -> Node | None:
        """The next node, if it alone reads the result of `nodes`."""
        result = nodes[-1].result
        if self._waiting and self._uses[result] == 1 and result in self._waiting[-1].reads():
            return self._waiting[-1]
        return None

    def _residual(self, node: Node, result: int) -> int | None:
        """What the node adds to `result`, if that is all that it can be seen to do."""
        if node.function not in (operator.add, operator.iadd, torch.add) or node.kwargs:
            return None
        if len(node.args) != 2 or result not in map(slot_of, node.args):
            return None
        left, right = map(slot_of, node.args)
        if left == result:
            return right
        unseen = left in self._fresh and self._uses[left] == 1
        return left if node.function is not operator.iadd or unseen else None

    def _chain(self, conv: Conv, first: Node, source: int) -> Chain:
        nodes, norm, residual, activation = [first], None, None, None
        node = self._follower(nodes)
        if node and isinstance(node.function, Norm) and can_fold(conv, node.function):
            norm = node.function
            nodes.append(self._waiting.pop())
        node = self._follower(nodes)
        if node and (residual := self._residual(node, nodes[-1].result)) is not None:
            nodes.append(self._waiting.pop())
        node = self._follower(nodes)
        if node and (activation := _calls.activation(node)):
            nodes.append(self._waiting.pop())
        self._fresh.add(nodes[-1].result)
        packing = packing_of(sources(conv, norm))
        return Chain(conv, nodes, packing, source, nodes[-1].result, residual, activation or "none")


def _packing_groups(steps: list[Step]) -> list[PackingGroup | None]:
    """For each step, the group to check before it. Any node may run code that edits weights."""
    groups: list[PackingGroup | None] = []
    for _, neighbours in itertools.groupby(steps, lambda step: isinstance(step, Node)):
        row = list(neighbours)
        packings = [step.packing for step in row if isinstance(step, Chain)]
        groups += [PackingGroup(packings) if packings else None] + [None] * (len(row) - 1)
    return groups


class Program:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.steps = _Fuser(graph).steps()
        self._groups = _packing_groups(self.steps)

        outputs = set(slots_in(graph.output))
        seen = outputs.union(*(step.reads() for step in self.steps if isinstance(step, Node)))
        last_use: dict[int, int] = {}
        for index, step in enumerate(self.steps):
            last_use |= dict.fromkeys([step.result, *step.reads()], index)
            if not isinstance(step, Node):
                step.may_hide = step.result not in seen
        self._dead: list[list[int]] = [[] for _ in self.steps]
        for slot in last_use.keys() - outputs:
            self._dead[last_use[slot]].append(slot)

    def run(self, args: tuple[Any, ...]) -> Any:
        slots = [*args, *self._graph.slots[len(args) :]]
        checked = False
        for step, group, dead in zip(self.steps, self._groups, self._dead, strict=True):
            if group is not None:
                checked = group.is_unedited()
            slots[step.result] = (
                step.run(slots, checked) if isinstance(step, Chain) else step.run(slots)
            )
            for slot in dead:
                slots[slot] = None
        return fill(self._graph.output, slots)
