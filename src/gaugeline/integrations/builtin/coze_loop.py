"""The connector for Coze-Loop's evaluation sets. It reads them through the open API, and exports CSV for upload."""

import csv
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

from gaugeline.core.case import Case
from gaugeline.core.errors import GaugelineError, InputError, Stopped, suggest
from gaugeline.core.jsonio import Json, write_json
from gaugeline.core.messages import msg
from gaugeline.core.options import Text
from gaugeline.datasets.connectors import Connector, connector
from gaugeline.datasets.images import data_url
from gaugeline.lib.http import download, fetch_json
from gaugeline.lib.tables.writing import FORMULA, atomic_write, check_suffix

SETS = "/v1/loop/evaluation/evaluation_sets"
PAGE_SIZE = 200  # the API's maximum


@connector("coze-loop")
class CozeLoop(Connector):
    """Reads a version of a Coze-Loop evaluation set, and exports a dataset for its upload page."""

    set: Text
    version: Text | None = None
    draft: bool = False
    workspace_id: Text = "${COZELOOP_WORKSPACE_ID}"
    token: str = "${COZELOOP_API_TOKEN}"
    files_url: str | None = None

    def read(self) -> Iterator[Json]:
        if self.draft and self.version:
            raise InputError("give `version` or `draft`, not both", code="coze_loop_version_and_draft")
        found = _find_entry(self._list("", "sets"), "name", self.set, msg("evaluation set"))
        query = {}
        if not self.draft:  # without a version's id, the server gives the draft
            self.version = self.version or found.get("latest_version")
            if not self.version:
                hint = "Submit a version in Coze-Loop, or read the draft with the option draft=true."
                message = "the evaluation set {set!r} has no version"
                raise InputError(message, code="coze_loop_no_version", set=self.set, hint=hint)
            versions = self._list(f"/{found['id']}/versions", "versions")
            query["version_id"] = _find_entry(versions, "version", self.version, msg("version"))["id"]
        for item in self._list(f"/{found['id']}/items", "items", **query):
            try:
                yield from list(self._rows(item))
            except GaugelineError as error:
                raise error.within("item {id}", id=item["id"]) from None

    def _list(self, path: str, key: str, **query: str) -> Iterator[Json]:
        """Yield the entries of all pages. `has_more` only means that a page is full, so the token and total decide."""
        url = self.address.rstrip("/") + SETS + path
        params: Json = query | {"workspace_id": self.workspace_id, "page_size": PAGE_SIZE}
        seen: dict[str, None] = {}
        total = None
        while True:
            reply = fetch_json("GET", url, params, {"Authorization": f"Bearer {self.token}"})
            if reply.get("code") or not isinstance(page := reply.get("data"), dict):
                message = "Coze-Loop refused to list the {key}: {cause} (code {status})"
                cause, status = reply.get("msg"), reply.get("code")
                raise Stopped(message, code="coze_loop_list_refused", key=key, cause=cause, status=status)
            total = page.get("total") if total is None else total
            for entry in page.get(key) or ():
                if entry["id"] in seen:
                    message = "the id {id} came twice among the {key}"
                    raise Stopped(message, code="coze_loop_id_repeated", id=entry["id"], key=key, hint="Try again.")
                seen[entry["id"]] = None
                yield entry
            params["page_token"] = page.get("next_page_token")
            if not (page.get(key) and params["page_token"]):
                break
        if total is not None and int(total) != len(seen):
            message = "{count:,} {key} came, of a total of {total}"
            hint = "Try again."
            raise Stopped(message, code="coze_loop_entries_missing", count=len(seen), key=key, total=total, hint=hint)

    def _rows(self, item: Json) -> Iterator[Json]:
        """Yield a case for each turn, as Coze-Loop scores each. Earlier turns and their references are its history."""
        history: list[Json] = []
        turns: list[Json] = item.get("turns") or [{}]
        for number, turn in enumerate(turns, 1):
            row: Json = {}
            images: list[str] = []
            for field in turn.get("field_datas") or ():
                if texts := list(self._texts(field.get("content") or {}, images)):
                    row[field["name"]] = "\n".join(texts)
            columns = self.columns_of(row)
            given_id = row.pop(columns["id"], None) if number > 1 and "id" in columns else None
            case_id = str(given_id or item.get("item_key") or item["id"]) + (f"-{number}" if number > 1 else "")
            added = {"id": case_id, "history": history, "images": images}
            if "id" in columns and number == 1:
                del added["id"]
            for name in ("history", "images"):
                if added[name] and name in columns:
                    message = "both the item and its column {column!r} give the {name}"
                    raise InputError(message, code="coze_loop_field_conflict", column=columns[name], name=name)
            yield {columns.get(name, name): value for name, value in added.items() if value} | row
            user_content: Any = row.get(columns.get("input", ""), "")
            if images:
                parts = ({"type": "image_url", "image_url": {"url": each}} for each in images)
                user_content = [{"type": "text", "text": user_content}, *parts]
            messages = (("user", user_content), ("assistant", row.get(columns.get("reference", ""))))
            history = history + [{"role": role, "content": content} for role, content in messages if content]

    def _texts(self, content: Json, images: list[str]) -> Iterator[str]:
        """Yield the texts of a field, and add its images to `images`. They are fetched now, since their URLs expire."""
        kind = content.get("content_type") or "text"
        if kind not in ("text", "image", "multi_part") or (kind != "text" and content.get("content_omitted")):
            kind = msg("omitted {kind}", kind=kind) if content.get("content_omitted") else kind
            raise InputError("a case cannot hold {kind} content", code="coze_loop_unsupported_content", kind=kind)
        if kind == "multi_part":
            for part in content.get("multi_part") or ():
                yield from self._texts(part, images)
        elif kind == "image":
            if content.get("image"):
                images.append(data_url(self._download(content["image"], msg("an image")), msg("an image")).decode())
        elif content.get("content_omitted"):
            whole = self._download(content.get("full_content") or {}, msg("the whole of a long text"))
            if len(whole) < (size := int(content.get("full_content_bytes") or 0)):
                message = "only {count:,} of a long text's {total} bytes came"
                raise Stopped(message, code="coze_loop_text_incomplete", count=len(whole), total=size)
            yield whole.decode()
        elif content.get("text") is not None:
            yield content["text"]

    def _download(self, stored: Json, what: str) -> bytes:
        if not stored.get("url"):
            raise Stopped("Coze-Loop gives no address for {what}", code="coze_loop_no_file_url", what=what)
        try:
            return download(urljoin(self.files_url or self.address, stored["url"]))
        except GaugelineError as error:
            hint = "Set the option `files_url` to the address of Coze-Loop's pages, such as http://HOST:8082."
            relative = stored["url"].startswith("/")
            message = msg("cannot fetch {what}: {cause}", what=what, cause=error.message)
            raise Stopped(message, code="coze_loop_download_failed", hint=hint if relative else None) from None

    @classmethod
    def export(cls, cases: Callable[[], Iterator[Case]], columns: list[str], path: Path) -> list[str]:
        check_suffix(path, (".csv",))
        names = [name for name in dict.fromkeys(["input", "reference", "id", *columns]) if name != "images"]
        renamed = {"reference": "reference_output", "reference_output": "original_reference_output"}
        notes: Counter[str] = Counter()
        with atomic_write(path) as draft, draft.open("w", encoding="utf-8-sig", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(renamed.get(name, name) for name in names)
            for case in cases():
                values = (case.fields.get(name, "") for name in names)
                cells = [value if isinstance(value, str) else write_json(value) for value in values]
                writer.writerow(cells)  # with no guard against formulas, which the server would keep as text
                notes[msg("images, which were left out")] += bool(case.images)
                notes[msg("several references, written as one JSON list")] += len(case.references) > 1
                formula = msg("a cell that a spreadsheet would run as a formula: upload the file without opening it")
                notes[formula] += any(map(FORMULA.match, cells))
        return [msg("{n:# case|# cases} with {note}", n=number, note=note) for note, number in notes.items() if number]


def _find_entry(entries: Iterator[Json], key: str, wanted: str, noun: str) -> Json:
    """Return the entry whose `key` equals `wanted`. The server's own filters are fuzzy, so they are not used."""
    known = {entry.get(key, ""): entry for entry in entries}
    if wanted not in known:
        message = "there is no {noun} {wanted!r}"
        raise InputError(message, code="coze_loop_not_found", noun=noun, wanted=wanted, hint=suggest(wanted, known))
    return known[wanted]
