"""The commands for the targets and judges that submitted suites may name."""

from pathlib import Path
from typing import Literal

from cyclopts import App

from gaugeline.jobs.commands.jobs import on_server
from gaugeline.ui.output import AllowHttp, AsJson, ServerUrl, say, show_json, show_table


def _commands(kind: Literal["target", "judge"]) -> App:
    app = App(name=kind, help=f"The {kind}s that submitted suites may name.")

    @app.command(sort_key=0)
    def add(name: str, file: Path, /, *, json: AsJson = False) -> None:
        """Register one, or replace it. Run this on the server's store.

        Parameters
        ----------
        name
            What suites call it.
        file
            A YAML file of its settings, as in a suite.
        """
        from gaugeline.jobs.service.registry import register

        entry = register(kind, name, file)
        show_json(entry) if json else say(f"Registered {kind} {entry.name}")

    @app.command(name="list", sort_key=1)
    def list_them(*, server: ServerUrl = None, allow_http: AllowHttp = False, json: AsJson = False) -> None:
        """List them, with their limits."""
        from gaugeline.jobs.service import registry

        found = (on_server(server, allow_http) or registry).list_registered(kind)
        rows = (
            (each.name, each.provider, each.model or "", " ".join(f"{key}={to}" for key, to in each.limits.items()))
            for each in found.entries
        )
        show_json(found) if json else show_table((kind, "provider", "model", "limits"), rows, empty="None yet.")

    @app.command(sort_key=2)
    def remove(name: str, /, *, json: AsJson = False) -> None:
        """Remove one. Queued jobs that name it fail."""
        from gaugeline.jobs.service.registry import unregister

        entry = unregister(kind, name)
        show_json(entry) if json else say(f"Removed {kind} {entry.name}")

    return app


target, judge = _commands("target"), _commands("judge")
