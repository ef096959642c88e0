"""The options of `dataset generate` and `dataset perturb`, shared by their commands, Python functions and routes."""

from dataclasses import dataclass

from gaugeline.core.errors import InputError
from gaugeline.core.parameters import option
from gaugeline.evaluation.options import check_limit

MAX_PER_CASE = 20
MAX_LENGTH = 200_000


@dataclass(frozen=True, kw_only=True)
class GenerateOptions:
    failed_in: str | None = option(None, "Start from the cases that failed in this run, worst first.")
    below: float | None = option(None, "With --failed-in: take the cases whose mean score is under this, out of 100.")
    documents: str | None = option(None, "Write questions about this folder of Markdown, text and HTML files.")
    where: dict[str, str | list[str]] | None = option(None, "Only use cases whose fields have these values.")
    name: str | None = option(None, "The dataset whose draft gets the cases. By default the one that they come from.")
    task: str | None = option(None, "The task to give to cases that are made from documents or traces.")
    methods: list[str] | None = option(
        None,
        "Any of paraphrase, conflicting_instructions, planted_instruction, broken_json, look_alike_fields, "
        "contradictory_documents, long_input, empty_input. By default all; a paraphrase needs --writer.",
    )
    per_case: int = option(1, "How many variants to make with each method, or questions per passage. By default 1.")
    limit: int | None = option(None, "Start from at most this many cases or passages.")
    seed: int = option(0, "The same seed makes the same variants. By default 0.")
    length: int = option(8_000, "The number of characters in an over-long input. By default 8000.")
    suite: str | None = option(None, "The suite that --writer and --only-failing refer to.")
    writer: str | None = option(None, "The judge or target that writes the cases. Without --suite, a registered one.")
    only_failing: str | None = option(None, "Keep only the cases that this target fails.")
    max_cost: float | None = option(None, "Stop once all calls have cost this much. Their results are saved.")
    max_tokens: int | None = option(None, "Stop once all calls have used this many tokens.")

    def __post_init__(self) -> None:
        if not 1 <= self.per_case <= MAX_PER_CASE:
            message = "{option.per_case} must be from 1 to {limit}"
            raise InputError(message, code="per_case_out_of_range", limit=MAX_PER_CASE)
        if not 100 <= self.length <= MAX_LENGTH:
            message = "{option.length} must be from 100 to {limit:,}"
            raise InputError(message, code="length_out_of_range", limit=MAX_LENGTH)
        check_limit(self.limit)


@dataclass(frozen=True, kw_only=True)
class PerturbOptions:
    name: str | None = option(None, "Store the cases and their variants as a version of this dataset.")
    out: str | None = option(None, "Write them to this file instead.")
    seed: int = option(0, "The same seed makes the same variants. By default 0.")
    kinds: list[str] | None = option(None, "Any of typo, colloquial, noise, mixed. By default all.")
    per_case: int | None = option(None, "How many variants of each case. By default one of each kind.")
