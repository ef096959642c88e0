"""The command that makes variants of cases."""

from collections.abc import Callable

from gaugeline.cli.output import AsJson, say, show_json
from gaugeline.core.errors import counted


def perturb(
    dataset: str,
    /,
    *,
    name: str | None = None,
    out: str | None = None,
    seed: int = 0,
    kinds: list[str] | None = None,
    per_case: int | None = None,
    json: AsJson = False,
) -> None:
    """Add variants with typos, colloquial wording, noise and mixed language, for the scorer `robustness`.

    Parameters
    ----------
    dataset
        A stored dataset, or a file of cases.
    name
        Store the cases and their variants under this name.
    out
        Write them to this file instead.
    seed
        The same seed makes the same variants. By default 0.
    kinds
        Some of typo,colloquial,noise,mixed. By default all.
    per_case
        How many variants of each case. By default as many as there are kinds.
    """
    from gaugeline.api.perturbing import perturb_dataset

    result = perturb_dataset(dataset, name=name, out=out, seed=seed, kinds=kinds or (), per_case=per_case)
    if json:
        show_json(result)
        return
    made = f"{counted(result.cases, 'case')} and {counted(result.variants, 'variant')}"
    say(f"{'Stored' if result.version else 'Wrote'} {result.dataset}: {made} from {result.parent}, seed {result.seed}")
    say(", ".join(f"{kind} {count:,}" for kind, count in result.kinds.items()))
    if result.replaced:
        say(f"They replace {counted(result.replaced, 'earlier variant')}.")
    if result.short:
        say(f"Too little can be changed in {counted(len(result.short), 'case')} for all variants; --json lists them.")


COMMANDS: dict[str, Callable[..., object]] = {"perturb": perturb}
