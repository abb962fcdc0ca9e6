"""Terms of a covariate that not everybody can have. Each is 0 in those to whom it does not apply.

The condition is written into the term, as in cigs_per_day * (smoker != 0), where 0 times a missing value is
0. So new patients, model files and equations need nothing more.
"""

import ast
from copy import deepcopy
from dataclasses import replace
from typing import Any

from subforest.models.covariates.not_applicable import Rule
from subforest.models.covariates.schema import Schema
from subforest.models.formulas.coding import Component, Term
from subforest.models.formulas.design import Design, may_be_missing
from subforest.models.formulas.parser import parse, variables, written


def nested(terms: list[Term], rules: list[Rule], schema: Schema) -> list[Term]:
    """The terms under these rules. A condition is a component without a label, so terms keep their names."""
    for rule in rules:
        test = ast.Compare(ast.Name(rule.gate), [ast.NotEq()], [ast.Constant(rule.level(schema))])
        terms = [_nested(term, rule.column, test) for term in terms]
    return terms


def without_conditions(design: Design) -> Design:
    """The design as the formula has it, for hazard ratios among those to whom each covariate applies."""
    return replace(design, products=[tuple(c for c in term if c.label) for term in design.products])


def nested_within(design: Design) -> dict[str, list[str]]:
    """For each column that says whether others apply, those others."""
    found: dict[str, dict[str, None]] = {}
    for term in design.products:
        for condition in (component for component in term if not component.label):
            found.setdefault(columns_of(condition)[0], {})[condition.reference] = None
    return {gate: list(columns) for gate, columns in found.items()}


def columns_of(component: Component) -> list[str]:
    return [component.source] if component.level >= 0 else variables(parse(component.source))


def _nested(term: Term, column: str, test: ast.expr) -> Term:
    own = [component for component in term if component.label and column in columns_of(component)]
    if any(each.level < 0 and column in may_be_missing(parse(each.source)) for each in own):
        return term  # the formula itself says what to do with an empty cell
    if any(columns_of(each) == [column] for each in own):
        return (*term, Component("", written(test), reference=column))

    def within(node: Any) -> Any:
        """In a sum such as cigarettes + cigars, only that part is 0."""
        if isinstance(node, ast.expr) and variables(node) == [column]:
            return ast.BinOp(node, ast.Mult(), test)
        for field, child in ast.iter_fields(node):
            if field != "func" and isinstance(child, list | ast.AST):
                setattr(node, field, [*map(within, child)] if isinstance(child, list) else within(child))
        return node

    return tuple(
        c._replace(source=written(within(deepcopy(parse(c.source))))) if c in own else c for c in term
    )
