"""A connector in use. No credential gets past this file, whoever wrote the connector."""

import re
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, quote, unquote

from pydantic import SecretStr

from gaugeline.core.errors import GaugelineError, InputError, Location, Stopped
from gaugeline.core.jsonio import Json, cleaned, storable
from gaugeline.core.keys import VARIABLE, KeyHider, names_a_key, reveal
from gaugeline.core.options import validate
from gaugeline.datasets.parsing.columns import Columns
from gaugeline.db.store import Store
from gaugeline.integrations.base import Connector, Results, connector
from gaugeline.lib.tables.cells import to_json_value
from gaugeline.lib.tables.table import Row, Table

SHORTEST_HIDDEN = 3
_LOGIN = re.compile(r"(?<=://)[^/].*@", re.DOTALL)  # to the last @, since a password may hold any character


def able_to(ability: str, name: str) -> type[Connector]:
    kind = connector.get(name)
    if ability not in kind.abilities():
        others = ", ".join(other for other, each in connector.all().items() if ability in each.abilities())
        raise InputError(f"the connector {name!r} cannot {ability}", hint=f"These can: {others}.")
    return kind


def without_login(address: str) -> str:
    """Also without its query, which may hold a password or a signature."""
    if "://" not in address:  # such as `user:password@host`, or `host=a password=b`
        return storable(re.sub(r"(?s)^[^/]*:.*@|[?#;].*|\s\w+\s*=.*|^\w+\s*=.*", "", address)) or "…"
    login = _LOGIN.search(address)
    if login and "?" in login[0]:  # where the login ends and the query begins cannot be told
        return address[: login.start()] + "…"
    return storable(re.split(r"[?#;]", _LOGIN.sub("", address, count=1))[0])


class Link:
    def __init__(self, store: Store, ability: str, name: str, address: str, options: Mapping[str, Any] | None) -> None:
        if store.served:
            raise InputError("a server connects to no address that a request names", hint="Use the command line.")
        kind = able_to(ability, name)
        defaults = {key: field.default for key, field in kind.model_fields.items()}
        keys = {key: value for key, value in defaults.items() if isinstance(value, str) and VARIABLE.search(value)}
        self._name, self._typed = name, keys | dict(options or {})
        # A password from a variable is not escaped for a URL.
        address = _LOGIN.sub(lambda login: VARIABLE.sub(lambda key: quote(reveal(key[0]), safe=""), login[0]), address)
        address = reveal(address).strip()
        self.shown = without_login(address)
        store.note_access(self.shown)
        self._connector = validate(
            kind,
            _revealed(self._typed) | {"address": address},
            subject=f"the connector {name!r}",
            locate=lambda _: Location(self.shown),
            folder=Path(),
        )
        secrets = {*_secrets_in(address), *_secret_values(dict(self._connector))}
        self._secrets = sorted((each for each in secrets if len(each) >= SHORTEST_HIDDEN), key=len, reverse=True)
        self._hide_variables = KeyHider(VARIABLE.findall(repr(self._typed)))

    def record(self) -> Json:
        """For lineage, once it has read: a connector may fill in an option, such as the version that it found."""
        chosen = self._connector.model_dump(mode="json", exclude_defaults=True, exclude={"address"})
        chosen |= {key: self._typed[key] for key in chosen if VARIABLE.search(repr(self._typed.get(key)))}
        own = dict(self._connector)
        options = {key: self._public(value) for key, value in chosen.items() if not _is_secret(key, own[key])}
        return {"connector": self._name, "address": self.shown, "options": cleaned(options)}

    @contextmanager
    def table(self, columns: Columns) -> Iterator[Table]:
        self._connector._columns = columns
        with closing(self._rows()) as rows:
            yield Table(rows)

    def write(self, runs: Iterator[Results]) -> None:
        with self._faults():
            self._connector.write(runs)

    def _rows(self) -> Generator[Row, None, None]:
        number = 0
        with self._faults():
            for number, row in enumerate(self._connector.read(), 1):
                try:
                    yield f"row {number}", cleaned(to_json_value(row))
                except InputError as error:
                    raise InputError(error.message, where=Location(self.shown, f"row {number}")) from None
            if not number:
                raise InputError("there are no rows")

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except GaugelineError as error:
            kind = InputError if isinstance(error, InputError) else Stopped
            hint = error.hint and self._hidden(error.hint)
            raise kind(self._hidden(error.message), where=error.where or Location(self.shown), hint=hint) from None
        except Exception as error:
            message = self._hidden(f"the connector {self._name!r} failed: {type(error).__name__}: {error}")
            raise Stopped(message, where=Location(self.shown)) from None

    def _hidden(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return self._hide_variables(text)

    def _public(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._public(item) for key, item in value.items() if not _is_secret(key, item)}
        if isinstance(value, list):
            return list(map(self._public, value))
        if not isinstance(value, str):
            return value
        return without_login(value) if re.match(r"[\w+]+://", value) else self._hidden(value)


def _revealed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _revealed(item) for key, item in value.items()}
    return reveal(value) if isinstance(value, str) else value


def _is_secret(name: str, value: Any) -> bool:
    return names_a_key(name) or name.lower() in ("headers", "pwd", "sig", "signature") or isinstance(value, SecretStr)


def _secret_values(options: Mapping[str, Any], all_secret: bool = False) -> Iterator[str]:
    for name, value in options.items():
        secret = all_secret or _is_secret(name, value)
        if isinstance(value, dict):
            yield from _secret_values(value, secret)
        elif secret and value:
            text = value.get_secret_value() if isinstance(value, SecretStr) else str(value)
            yield from (text, text.rpartition(" ")[2], quote(text, safe=""))  # also without "Bearer"


def _secrets_in(address: str) -> Iterator[str]:
    if login := _LOGIN.search(address):
        password = login[0].removesuffix("@").partition(":")[2]
        yield from (password, unquote(password), *password.split("@"))
    query = address.partition("?")[2]
    yield query
    yield from _secret_values(dict(parse_qsl(query)))
