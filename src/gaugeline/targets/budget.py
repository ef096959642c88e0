"""A cap on what one command spends, over all its targets and judges."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from gaugeline.core.answer import Answer
from gaugeline.core.errors import InputError, Stopped
from gaugeline.core.jsonio import Json, dumps
from gaugeline.targets.models import CallError, Estimate
from gaugeline.targets.pricing import Price, estimate_tokens

# The model was at work when these struck, so the call is probably billed.
_BILLED_ERRORS = ("timeout", "first_token_timeout", "cut_stream", "too_large", "bad_reply", "invalid_output")
_PRICE_HINT = "Give it `price: {input: …, output: …}` per million tokens; 0 if it is free."
_ROUNDING = 1 - 1e-9  # ten calls at 0.1 spend a budget of 1


@dataclass(slots=True)
class Spending:
    cost: float = 0.0
    tokens: int = 0

    def __add__(self, other: "Spending") -> "Spending":
        return Spending(self.cost + other.cost, self.tokens + other.tokens)

    def __sub__(self, other: "Spending") -> "Spending":
        return Spending(self.cost - other.cost, self.tokens - other.tokens)

    def at_least(self, other: "Spending") -> "Spending":
        return Spending(max(self.cost, other.cost), max(self.tokens, other.tokens))


class PricedProvider(Protocol):
    """What a budget needs to know about a provider."""

    @property
    def currency(self) -> str | None: ...

    def looked_up_options(self) -> Json: ...


class UnenforceableBudget(InputError):
    """The budget cannot be enforced on what is to be called."""


class BudgetExhausted(Stopped):
    """The budget is used up."""


class Budget:
    """A call starts only while what is spent, plus what the calls in flight may take, is under the cap."""

    def __init__(self, max_cost: float | None = None, max_tokens: int | None = None) -> None:
        for name, cap in (("cost", max_cost), ("tokens", max_tokens)):
            if cap is not None and not cap > 0:
                raise InputError(f"the budget of {name} should be above 0, not {cap:g}")
        self.max_cost = max_cost
        self.max_tokens = max_tokens
        self.spent = Spending()
        self._currency = ""
        self._held = Spending()
        self._in_flight = 0
        self._settled = asyncio.Event()

    def check(self, providers: Mapping[str, PricedProvider]) -> None:
        """Raises Unkeepable if the cap cannot be enforced on these, whose keys are their names for messages."""
        if self.max_cost is None:
            return
        currencies: dict[str, str] = {}
        for name, provider in providers.items():
            if getattr(provider, "lacks_price", False):
                raise UnenforceableBudget(f"a budget of cost cannot be kept: {name} has no price", hint=_PRICE_HINT)
            price: Price | None = getattr(provider, "price", None)
            reports_cost = getattr(provider, "reports_cost", False)
            if provider.currency and (price is None or price.input or price.output or reports_cost):
                currencies.setdefault(provider.currency.upper(), name)
            elif reports_cost and any(each.looked_up_options() for each in providers.values()):
                currencies.setdefault("a currency that it does not name", name)  # a list price is in dollars, unasked
        if len(currencies) > 1:
            each = ", ".join(f"{name} in {currency}" for currency, name in currencies.items())
            raise UnenforceableBudget(
                f"a budget of cost cannot add up currencies: {each}", hint="Write all prices in one."
            )
        self._currency = next(iter(currencies), "")

    async def reserve(self, likely: Spending) -> None:
        """Raises Stopped once it is spent. Near the cap it waits to see what the calls in flight really take."""
        while self._in_flight and self._reached(self.spent + self._held):
            self._raise_if_spent()
            await self._settled.wait()
        self._raise_if_spent()
        self._held += likely
        self._in_flight += 1

    def charge(self, held: Spending, used: Spending) -> None:
        self._in_flight -= 1
        self._held -= held
        self.spent += used
        self._settled.set()
        self._settled = asyncio.Event()  # a budget may outlive the event loop that this one is bound to

    def _reached(self, spending: Spending) -> str | None:
        if self.max_cost is not None and spending.cost >= self.max_cost * _ROUNDING:
            return f"{self.max_cost:g} {self._currency}".strip() + f" is spent ({spending.cost:.6g} used)"
        if self.max_tokens is not None and spending.tokens >= self.max_tokens:
            return f"{self.max_tokens:,} tokens is spent ({spending.tokens:,} used)"
        return None

    def _raise_if_spent(self) -> None:
        if cap := self._reached(self.spent):
            raise BudgetExhausted(f"the budget of {cap}")


class Account:
    """One target's or judge's calls against the budget."""

    def __init__(self, budget: Budget, price: Price | None) -> None:
        self._budget = budget
        self._price = price
        self._dearest: Spending | None = None
        self._first_call = asyncio.Lock()
        self._uncountable = False

    async def reserve(self, estimate: Estimate) -> Spending:
        """An estimate may be far too low, so the first call goes alone and later ones hold as much as the dearest."""
        if self._dearest is None:
            await self._first_call.acquire()
            if self._dearest is not None:
                self._first_call.release()
        try:
            if self._uncountable:
                raise Stopped("a budget of cost cannot be kept: answers have tokens but no cost", hint=_PRICE_HINT)
            likely = self._priced(estimate.input_tokens, estimate.output_tokens).at_least(self._dearest or Spending())
            await self._budget.reserve(likely)
        except BaseException:
            self._let_next_go()
            raise
        return likely

    def charge(self, held: Spending, estimate: Estimate, outcome: Answer | CallError | None) -> None:
        self._let_next_go()
        used = Spending()
        if isinstance(outcome, Answer):
            used = self._used_by(outcome, estimate)
            self._dearest = used.at_least(self._dearest or used)
        elif outcome and outcome.code in _BILLED_ERRORS:
            used = self._priced(estimate.input_tokens, estimate.output_tokens)
            self._dearest = self._dearest or used
        self._budget.charge(held, used)

    def _let_next_go(self) -> None:
        if self._dearest is None:
            self._first_call.release()

    def _used_by(self, answer: Answer, estimate: Estimate) -> Spending:
        asked, said = answer.input_tokens, answer.output_tokens
        if (asked or said) and answer.cost is None and self._price is None and self._budget.max_cost:
            self._uncountable = True
        if said is None:
            calls = "".join(call.name + dumps(call.arguments) for call in answer.tool_calls)
            said = estimate_tokens(answer.reasoning + answer.output + calls)
        asked = estimate.input_tokens if asked is None else asked
        used = self._priced(asked, said, answer.cached_tokens, answer.cache_write_tokens)
        return used if answer.cost is None else Spending(answer.cost, used.tokens)

    def _priced(self, asked: int, said: int, cached: int | None = None, written: int | None = None) -> Spending:
        return Spending((self._price and self._price.of(asked, said, cached, written)) or 0.0, asked + said)
