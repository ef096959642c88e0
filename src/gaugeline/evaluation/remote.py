"""The run, baseline and sign-off service functions on a remote server, with the same names and results."""

from gaugeline.auth.remote import Remote
from gaugeline.core.errors import InputError
from gaugeline.evaluation.models import Runs
from gaugeline.evaluation.options import SignoffOptions
from gaugeline.evaluation.service.runs import Baselines, NewBaseline, RemovedBaseline
from gaugeline.verdicts.models import Comparison


class RemoteRuns:
    def __init__(self, server: str, allow_http: bool) -> None:
        self._remote = Remote(server, allow_http=allow_http)

    def list_runs(self, *, limit: int) -> Runs:
        return Runs(runs=[self.show_run(each["id"]).run for each in self._remote.get("/runs", limit=limit)["runs"]])

    def show_run(self, run: str) -> Runs:
        return Runs.model_validate(self._remote.get(f"/runs/{run}"))

    def set_baseline(self, name: str, run: str, *, strict: bool) -> NewBaseline:
        answer = self._remote.send("PUT", f"/baselines/{name}", {"run": run, "strict": strict})
        return NewBaseline.model_validate(answer)

    def remove_baseline(self, name: str) -> RemovedBaseline:
        return RemovedBaseline.model_validate(self._remote.send("DELETE", f"/baselines/{name}"))

    def list_baselines(self) -> Baselines:
        return Baselines.model_validate(self._remote.get("/baselines"))

    def signoff(self, base: str, candidate: str, options: SignoffOptions) -> Comparison:
        if options.suite:
            message = "{option.suite} cannot be used with {option.server}, because the server cannot read your files"
            raise InputError(message, code="suite_with_server", hint="Use {option.release}.")
        release = {"release": options.release} if options.release else {}
        signing = {"base": base, "candidate": candidate} | options.statement | release
        return Comparison.model_validate(self._remote.send("POST", "/signoffs", signing))
