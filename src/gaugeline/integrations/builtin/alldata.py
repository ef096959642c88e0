"""The connector for AllData's data service, which serves saved queries that an administrator has published."""

import time
from collections.abc import Iterator
from itertools import count
from typing import Literal

from pydantic import Field

from gaugeline.core.errors import Stopped
from gaugeline.core.jsonio import Json, digest
from gaugeline.core.options import Scalar
from gaugeline.datasets.connectors import Connector, connector
from gaugeline.lib.http import fetch_json

RATE_LIMIT_MESSAGE = "过于频繁"
MAX_PAUSE = 5  # seconds; a refused call does not count towards the limit


class _Refused(Stopped):
    """AllData rejected a page request, perhaps because the paging parameters were in the wrong part of it."""


@connector("alldata")
class AllData(Connector):
    """Reads every page of an AllData data-service API."""

    api_key: str = "${ALLDATA_API_KEY}"
    secret_key: str = "${ALLDATA_SECRET_KEY}"
    method: Literal["GET", "POST"] = "GET"
    params: dict[str, Scalar] = Field(default_factory=dict)
    headers: dict[str, str] = Field(default_factory=dict)
    paging: Literal["body", "query"] | None = None
    page_size: int = Field(default=5000, ge=1, le=5000)  # above that, its pages overlap
    wait: float = Field(default=300, ge=0)

    def read(self) -> Iterator[Json]:
        page_of_row: dict[str, int] = {}  # by the row's digest
        total, rows_read = None, 0
        for number in count(1):
            page = self._page(number) if self.paging else self._first_page()
            rows, total = page.get("data") or [], int(page["total"]) if total is None else total
            if int(page["total"]) != total:
                message = "the total went from {total:,} to {new_total} during the import"
                hint = "Try again."
                raise Stopped(message, code="alldata_total_changed", total=total, new_total=page["total"], hint=hint)
            expected = min(rows_read + self.page_size, total)
            rows_read += len(rows)
            if rows_read != expected:
                message = "{rows:,} rows came by page {page}, of a total of {total:,}"
                raise Stopped(message, code="alldata_rows_missing", rows=rows_read, page=number, total=total)
            for row in rows:
                if (first := page_of_row.setdefault(digest(row), number)) != number:
                    hint = "Have the API's query select a unique key and ORDER BY it."
                    message = "page {number} repeats a row of page {first}, so another may be missing"
                    raise Stopped(message, code="alldata_row_repeated", number=number, first=first, hint=hint)
            yield from rows
            if rows_read == total:
                return

    def _first_page(self) -> Json:
        """Fetch page 1, and detect the paging style: some releases read it from the body, others from the query."""
        causes = []
        for paging in ("body", "query"):
            self.paging = paging
            try:
                return self._page(1)
            except _Refused as refusal:
                causes.append(refusal.message)
        hint = "Check the keys, `method` and `params`."
        raise Stopped("{causes:clauses}", code="alldata_refused", causes=list(dict.fromkeys(causes)), hint=hint)

    def _page(self, number: int) -> Json:
        """Fetch one page, waiting for the rate limit if necessary."""
        params = self.params | {"pageNum": number, "pageSize": self.page_size}
        query, body = ({}, params) if self.paging == "body" else (params, None)
        headers = {"api_key": self.api_key, "secret_key": self.secret_key, **self.headers}
        deadline, pause = time.monotonic() + self.wait, 0.1
        while True:
            reply = fetch_json(self.method, self.address, query, headers, body)
            if RATE_LIMIT_MESSAGE not in str(reply.get("msg")):
                break
            if time.monotonic() + pause > deadline:
                hint = "Raise `wait`, or ask for a higher limit."
                message = "the rate limit held page {number} back for {wait:g} seconds"
                raise Stopped(message, code="alldata_rate_limited", number=number, wait=self.wait, hint=hint)
            time.sleep(pause)
            pause = min(2 * pause, MAX_PAUSE)
        if reply.get("code") != 200 or reply.get("success") is False:
            message = "AllData refused page {number}: {cause}"
            raise _Refused(message, code="alldata_page_refused", number=number, cause=reply.get("msg"))
        page = reply.get("data")
        if not isinstance(page, dict) or "total" not in page:
            raise Stopped("the reply has no `data.total`, so this is not a paged AllData API", code="alldata_not_paged")
        if any(str(page.get(key, params[key])) != str(params[key]) for key in ("pageNum", "pageSize")):
            message = "AllData ignored the paging in the request's {paging}"
            raise _Refused(message, code="alldata_paging_ignored", paging=self.paging)
        return page
