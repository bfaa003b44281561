"""Sizes that are polynomials in a few symbols, and that JAX accepts in a shape.

JAX's own symbolic sizes answer `==` with False whenever it is not always true, so a kernel's check or branch could
silently go the wrong way. Here each symbol has a *hint*, its value in the call that is being traced. A comparison is
answered from the hints and recorded as a *guard*, and the trace holds for exactly those values that pass its guards.
A SymInt has no `__index__`: code that needs a true integer raises, and is then traced with concrete sizes.
"""

from __future__ import annotations

import contextlib
import math
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jtensor._engine.platform import jax_compat

MIN_SYMBOL = 2  # no symbol stands for 0 or 1, at which shapes broadcast and kernels take short cuts

Monomial = tuple[int, ...]  # the indices of its atoms, in order; () is the constant term
Terms = dict[Monomial, int]

size_p = jax_compat.Primitive("size")  # the value of a size, as a Python integer would enter an array expression
size_p.def_abstract_eval(lambda *, size: jax.core.ShapedArray((), np.int64, weak_type=True))


class Bounds(NamedTuple):
    low: float
    high: float

    def times(self, other: Bounds) -> Bounds:
        corners = [a * b if a and b else 0 for a in self for b in other]  # zero times infinity is zero here
        return Bounds(min(corners), max(corners))


class _Atom(NamedTuple):
    """A symbol, or a quotient or remainder that does not simplify."""

    source: str
    hint: int
    operator: str = ""
    operands: tuple[Size, ...] = ()


class ShapeEnv:
    """The symbols of one trace, and the guards that it has met."""

    def __init__(self) -> None:
        self.atoms: list[_Atom] = []
        self.symbols: list[str] = []
        self.hints: list[int] = []
        self.guards: dict[str, None] = {}  # Python expressions in the symbols, in the order in which they arose
        self.is_open = 0  # a count, since a background compilation may have it open too
        self.is_estimating = False

    def symbol(self, hint: int) -> SymInt:
        self.symbols.append(f"s{len(self.symbols)}")
        self.hints.append(hint)
        return self.atom(_Atom(self.symbols[-1], hint))

    def atom(self, atom: _Atom) -> SymInt:
        sources = [each.source for each in self.atoms]
        if atom.source not in sources:
            self.atoms.append(atom)
        return SymInt(self, {((*sources, atom.source).index(atom.source),): 1})

    def compare(self, relation: Callable[[Any, Any], Any], difference: SymInt, holds: str, fails: str) -> Any:
        """Return `relation(difference, 0)`. `holds` and `fails` spell the relation and its opposite."""
        answer = relation(difference.hint, 0)
        if not self.is_estimating:
            low, high = bounds_of(difference)
            if low <= 0 <= high:
                self.guards[f"{difference} {holds if answer else fails} 0"] = None
        return answer

    def hash_of(self, source: str) -> int:
        return hash((source, id(self)))

    @contextlib.contextmanager
    def opened(self) -> Iterator[None]:
        """Sizes can be compared only in this block. Those that linger in JAX's caches afterwards equal no integer."""
        self.is_open += 1
        try:
            yield
        finally:
            self.is_open -= 1

    @contextlib.contextmanager
    def estimating(self, enabled: bool = True) -> Iterator[None]:
        """For costs, which need not be exact: comparisons leave no guard, and floats may be coefficients."""
        outer, self.is_estimating = self.is_estimating, enabled
        try:
            yield
        finally:
            self.is_estimating = outer

    def function(self, template: Any) -> Callable[..., Any]:
        """Return a function from the symbols' values to `template`, with each SymInt inside it replaced."""
        names: dict[str, Any] = {}
        return eval(f"lambda {', '.join(self.symbols)}: {_source_of(template, names)}", names)


def is_symbolic(value: Any) -> bool:
    """Return whether a value is a SymInt, or has one among its nested tuples, lists and dicts."""
    if isinstance(value, dict):
        value = tuple(value.values())
    return type(value) is SymInt or (isinstance(value, (tuple, list)) and any(map(is_symbolic, value)))


def _source_of(value: Any, names: dict[str, Any]) -> str:
    if type(value) in (SymInt, int):
        return f"({value})"
    if not is_symbolic(value):
        names[name := f"k{len(names)}"] = value
        return name
    if isinstance(value, dict):
        return "{" + "".join(f"{key!r}: {_source_of(each, names)}, " for key, each in value.items()) + "}"
    items = "".join(f"{_source_of(each, names)}, " for each in value)
    if type(value) in (tuple, list):
        return f"({items})" if type(value) is tuple else f"[{items}]"
    # A NamedTuple, without the Python call of its constructor.
    return f"{_source_of(tuple.__new__, names)}({_source_of(type(value), names)}, ({items}))"


def hint_of(size: Size) -> int:
    return size.hint if isinstance(size, SymInt) else size


def bounds_of(size: Size, highest: Sequence[float] | None = None) -> Bounds:
    """Return bounds on a size, given the most that each symbol can be."""
    if not isinstance(size, SymInt):
        return Bounds(size, size)
    low = high = 0.0
    for monomial, coefficient in size.terms.items():
        term = Bounds(coefficient, coefficient)
        for index in monomial:
            term = term.times(_atom_bounds(size.env, size.env.atoms[index], highest))
        low, high = low + term.low, high + term.high
    return Bounds(low, high)


def _atom_bounds(env: ShapeEnv, atom: _Atom, highest: Sequence[float] | None) -> Bounds:
    if not atom.operator:
        return Bounds(MIN_SYMBOL, math.inf if highest is None else highest[env.symbols.index(atom.source)])
    dividend, divisor = (bounds_of(each, highest) for each in atom.operands)
    divisor = Bounds(max(divisor.low, 1), divisor.high)  # a guard says that it is positive
    if atom.operator == "%":
        return Bounds(0, divisor.high - 1)
    quotient = dividend.times(Bounds(1 / divisor.high, 1 / divisor.low))
    # The reciprocals are rounded, so the bounds are moved outward a little before they are made whole.
    return Bounds(
        *(each if math.isinf(each) else math.floor(each + nudge) for each, nudge in zip(quotient, (-1e-6, 1e-6)))
    )


def _size(env: ShapeEnv, terms: Terms) -> Size:
    terms = {monomial: coefficient for monomial, coefficient in terms.items() if coefficient}
    return SymInt(env, terms) if any(terms) else terms.get((), 0)


def _terms_of(size: Size) -> Terms:
    return size.terms if isinstance(size, SymInt) else {(): size}


def _sum(env: ShapeEnv, a: Size, b: Size, sign: int = 1) -> Size:
    terms = dict(_terms_of(a))
    for monomial, coefficient in _terms_of(b).items():
        terms[monomial] = terms.get(monomial, 0) + sign * coefficient
    return _size(env, terms)


def _product(env: ShapeEnv, a: Size, b: Size) -> Size:
    terms: Terms = {}
    for first, left in _terms_of(a).items():
        for second, right in _terms_of(b).items():
            monomial = tuple(sorted(first + second))
            terms[monomial] = terms.get(monomial, 0) + left * right
    return _size(env, terms)


def _long_division(env: ShapeEnv, a: Size, b: Size) -> tuple[Size, Size]:
    """Return a polynomial `q`, and `a - q * b`, in which no term is a multiple of the leading term of `b`."""
    leading, factor = max(_terms_of(b).items(), key=lambda term: (len(term[0]), term[0]))
    quotient: Size = 0
    while True:
        for monomial, coefficient in _terms_of(a).items():
            rest = list(monomial)
            if (
                coefficient
                and not coefficient % factor
                and all(rest.count(atom_index) >= leading.count(atom_index) for atom_index in leading)
            ):
                for atom_index in leading:
                    rest.remove(atom_index)
                term = _size(env, {tuple(rest): coefficient // factor})
                quotient, a = _sum(env, quotient, term), _sum(env, a, _product(env, term, b), -1)
                break
        else:
            return quotient, a


def _divmod(env: ShapeEnv, a: Size, b: Size) -> tuple[Size, Size]:
    if not b > 0:
        if b == 0:
            raise ZeroDivisionError("a size is divided by zero")
        negated = _divmod(env, -a, -b)
        return negated[0], -negated[1]
    whole, rest = _long_division(env, a, b)
    if not isinstance(rest, SymInt) and (not rest or not isinstance(b, SymInt)):
        return whole + rest // hint_of(b), rest % hint_of(b)
    quotient, remainder = divmod(hint_of(rest), hint_of(b))
    return (
        whole + env.atom(_Atom(f"(({rest})//({b}))", quotient, "//", (rest, b))),
        env.atom(_Atom(f"(({rest})%({b}))", remainder, "%", (rest, b))),
    )


def _comparison(relation: Callable[[Any, Any], Any], holds: str, fails: str) -> Callable[[ShapeEnv, Size, Size], bool]:
    def compare(env: ShapeEnv, a: Size, b: Size) -> bool:
        assert env.is_open, "a size is compared outside its trace"
        difference = _sum(env, a, b, -1)
        return (
            env.compare(relation, difference, holds, fails) if type(difference) is SymInt else relation(difference, 0)
        )

    return compare


def _operators(on_values: Callable[[Any, Any], Any], on_sizes: Callable[[ShapeEnv, Size, Size], Any] | None) -> Any:
    """Return an operator and its reflected form. With a float or an array, a size becomes a traced value."""

    def method(self: SymInt, other: Any, reflected: bool = False) -> Any:
        if isinstance(other, (int, np.integer)):
            other = int(other)
        is_size = type(other) is int or (type(other) is SymInt and other.env is self.env)
        if on_sizes and (is_size or (type(other) is float and self.env.is_estimating)):
            return on_sizes(self.env, other, self) if reflected else on_sizes(self.env, self, other)
        if not (is_size or isinstance(other, (float, complex, np.number, np.ndarray, jax.Array))):
            return NotImplemented
        own, other = self.dimension_as_value(), as_value(other)
        return on_values(other, own) if reflected else on_values(own, other)

    return method, lambda self, other: method(self, other, True)


def as_value(size: Any) -> Any:
    """Return a size in a form that `jax.numpy` takes as an operand."""
    return size.dimension_as_value() if type(size) is SymInt else size


class SymInt:
    __slots__ = ("_source", "env", "hint", "terms")
    __array_ufunc__ = None  # so that NumPy's operators defer to these

    def __init__(self, env: ShapeEnv, terms: Terms) -> None:
        self.env, self.terms, atoms = env, terms, env.atoms
        self.hint: int = sum(each * math.prod(atoms[atom].hint for atom in key) for key, each in terms.items())
        self._source = "+".join(
            "*".join([str(terms[key])] * (terms[key] != 1 or not key) + [atoms[atom].source for atom in key])
            for key in sorted(terms, reverse=True)
        )

    def __repr__(self) -> str:
        return self._source

    def __hash__(self) -> int:
        return self.env.hash_of(self._source)

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __neg__(self) -> Size:
        return _product(self.env, self, -1)

    def __abs__(self) -> Size:
        return self if self >= 0 else -self

    def __pow__(self, exponent: Any) -> Any:
        if type(exponent) is int and exponent >= 0:
            return math.prod([self] * exponent)
        return (self * 1.0) ** exponent

    __add__, __radd__ = _operators(operator.add, _sum)
    __sub__, __rsub__ = _operators(operator.sub, lambda env, a, b: _sum(env, a, b, -1))
    __mul__, __rmul__ = _operators(operator.mul, _product)
    __truediv__, __rtruediv__ = _operators(operator.truediv, None)
    __divmod__, __rdivmod__ = _operators(divmod, _divmod)
    __floordiv__, __rfloordiv__ = _operators(operator.floordiv, lambda *both: _divmod(*both)[0])
    __mod__, __rmod__ = _operators(operator.mod, lambda *both: _divmod(*both)[1])
    _equals = _operators(operator.eq, _comparison(operator.eq, "==", "!="))[0]
    __lt__, __gt__ = _operators(operator.lt, _comparison(operator.lt, "<", ">="))
    __le__, __ge__ = _operators(operator.le, _comparison(operator.le, "<=", ">"))

    def __eq__(self, other: object) -> Any:
        if type(other) is SymInt and other.env is self.env and other._source == self._source:
            return True
        if not self.env.is_open or jax_compat.is_cache_lookup(sys._getframe(1)):
            return False
        return self._equals(other)

    def __ne__(self, other: object) -> Any:
        equal = self._equals(other)
        return equal if equal is NotImplemented else not equal if type(equal) is bool else ~equal

    # JAX knows a symbolic size by the first of these, and calls the rest from `max_dim` and `min_dim`.

    def dimension_as_value(self) -> jax.Array:
        return size_p.bind(size=self)

    def max(self, other: Size) -> Size:
        return self if self >= other else other

    def min(self, other: Size) -> Size:
        return self if self <= other else other

    rmax, rmin = max, min


Size = int | SymInt
