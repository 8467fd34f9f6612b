"""From a graph to a ready list of launches, by the quickest of three ways.

1. The same graph with the same sizes has come before: its plan has the launches.
2. It has come with other sizes: a template works them out.
3. Otherwise it is planned. The sizes that have changed since it first came are then symbolic.
"""

from __future__ import annotations

from typing import Any

from .._graph.walk import Walk
from .._runtime.kernel_cache import Memo
from .._schedule.shifted_loads import arrangement
from .compile_budget import Budget, budget_for
from .plans import Launches, Plan

_MOST_TEMPLATES = 8
MOST_VARIANTS = 4


class _Form:
    """The graphs that differ only in their sizes."""

    def __init__(self, sizes: list[int]) -> None:
        self.first_sizes = sizes
        self.symbolic = [False] * len(sizes)
        self.templates: list[Any] = []
        """The newest first."""
        self.times_seen = 0
        self.charge: tuple[Budget, int] | None = None
        """The budget that its kernels were charged to, and their number."""

    def refund(self) -> None:
        if charge := self.charge:
            self.charge = None
            charge[0].refund(charge[1])


plans: Memo[Plan] = Memo(4096)
"""A loop over the rows of a triangle has some for each length."""
forms: Memo[_Form] = Memo(512)


def plan_of(graph: Walk) -> Plan:
    return plans.get(graph.key) or plans.put(graph.key, Plan(graph))


def launches_of(graph: Walk, plan: Plan, joins_steps: bool, is_cut: bool) -> Launches | None:
    """Return the launches, or None if compiling is not likely to repay."""
    variant = arrangement(graph.pointers, plan.alike_loads) if plan.alike_loads else (), joins_steps
    found = plan.variants.get(variant)
    if found is None and len(plan.variants) >= MOST_VARIANTS:
        found = plan.variants.get(variant := ((), joins_steps))
    if found is not None:
        if refund := plan.refund:
            plan.refund = None
            refund()
        if joins_steps and not plan.alike_loads:
            plan.usual = found
        return found
    key, sizes = graph.form_and_sizes()
    form = forms.get((key, variant)) or forms.put((key, variant), _Form(sizes))
    form.refund()
    for template in form.templates:
        if found := template.launches(graph, sizes):
            break
    else:
        found = _planned(graph, variant, form, sizes, is_cut)
        plan.refund = form.refund
    if found:
        plan.variants[variant] = found
    return found


def _planned(
    graph: Walk, variant: tuple[Any, bool], form: _Form, sizes: list[int], is_cut: bool
) -> Launches | None:
    # The planner and the compiler are imported only once they are needed.
    from .templates import make_template

    pending = [node.size for node, at in zip(graph.nodes, graph.pointers, strict=True) if not at]
    budget = budget_for(graph.nodes[0].device, sum(pending), len(pending), is_cut)
    form.times_seen += 1
    if budget and not budget.allows(len(pending), form.times_seen):
        return None
    changes = zip(form.symbolic, form.first_sizes, sizes, strict=True)
    form.symbolic = [has_changed or first != now for has_changed, first, now in changes]
    template = make_template(graph, variant, sizes, form.symbolic)
    form.templates = [template, *form.templates[: _MOST_TEMPLATES - 1]]
    if budget and form.times_seen == 1:
        count = len({kernel.fused for kernel in template.kernels})
        # A GPU has no NumPy to fall back on, so running node by node compiles kernels too.
        count = -(-count // 4) if graph.nodes[0].device.is_gpu else count
        budget.charge(count)
        form.charge = budget, count
    return template.launches(graph, sizes)
