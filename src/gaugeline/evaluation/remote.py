"""The run, baseline and sign-off service functions on a remote server, with the same names and results."""

from gaugeline.auth.remote import Remote
from gaugeline.evaluation.models import Runs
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
        return NewBaseline.model_validate(
            self._remote.send("PUT", f"/baselines/{name}", {"run": run, "strict": strict})
        )

    def remove_baseline(self, name: str) -> RemovedBaseline:
        return RemovedBaseline.model_validate(self._remote.send("DELETE", f"/baselines/{name}"))

    def list_baselines(self) -> Baselines:
        return Baselines.model_validate(self._remote.get("/baselines"))

    def signoff(self, base: str, candidate: str, release: str | None, **details: str) -> Comparison:
        """Sign off a release. `details` are `by`, `reason` and `rollback`."""
        signing = {"base": base, "candidate": candidate} | details | ({"release": release} if release else {})
        return Comparison.model_validate(self._remote.send("POST", "/signoffs", signing))
