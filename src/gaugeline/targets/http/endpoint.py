"""Where calls go and with which keys. Settings hold `${NAME}`; only an Endpoint holds the values."""

import os
import re
from base64 import b64encode
from collections.abc import Iterable
from typing import Annotated, NamedTuple
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from pydantic import AfterValidator

from gaugeline.core.errors import InputError
from gaugeline.core.jsonio import Json
from gaugeline.core.keys import VARIABLE, KeyHider, names_a_key, read_variable, reveal
from gaugeline.core.options import Text
from gaugeline.targets.http.vendors import UNKNOWN, VENDORS, Vendor, vendor_at

_LOOKS_LIKE_KEY = re.compile(r"(?i:\b(?:bearer|basic) +[\w.~+/=-]{8})|\bsk-[\w-]{16}")
_KEY_PARAM = re.compile(r"(?i)api.?key|access.?token|secret|passw")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_USE_A_VARIABLE = "a key typed here would be stored with the run. Put it in an environment variable and write ${NAME}"


def _typed_key(name: str, value: str) -> bool:
    named = names_a_key(name) and bool(value) and not VARIABLE.search(value)
    return named or _LOOKS_LIKE_KEY.search(value) is not None


def check_url(text: str) -> str:
    text = text.strip()
    try:
        url = urlsplit(text)
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0 and not re.search(r"\s", text)
    except ValueError:
        valid = False
    if not valid:
        raise ValueError("should be a web address such as http://127.0.0.1:8000/v1")
    settings = [("password", url.password or url.username or ""), ("path", url.path), *parse_qsl(url.query)]
    if any(_typed_key(name, value) for name, value in settings):
        raise ValueError(_USE_A_VARIABLE)
    return text


def _headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name) or CONTROL.search(value):
            raise ValueError("a header is a name of Latin letters, digits and hyphens, and a value on one line")
        if _typed_key(name, re.sub(r"\{\{.*?\}\}", "${_}", value)):
            raise ValueError(f"{name}: {_USE_A_VARIABLE}")
    return headers


def check_params(params: Json) -> Json:
    # Only the top level: a schema further down may well have a property named "key".
    for name, value in params.items():
        if isinstance(value, str) and _KEY_PARAM.search(name) and not VARIABLE.search(value):
            raise ValueError(f"{name}: {_USE_A_VARIABLE}")
    return params


def _variable_name(name: str) -> str:
    pasted_key = name not in os.environ and len(name) >= 24 and re.search(r"\d", name) and not name.isupper()
    if pasted_key or not VARIABLE.fullmatch("${" + name + "}"):
        raise ValueError("should be the name of the environment variable that holds the key, never the key itself")
    return name


Url = Annotated[str, AfterValidator(check_url)]
Headers = Annotated[dict[str, Text], AfterValidator(_headers)]
Params = Annotated[Json, AfterValidator(check_params)]
VariableName = Annotated[str, AfterValidator(_variable_name)]


def with_path(base_url: str, path: str) -> str:
    """The base may have a query, or end in the path or its first part already."""
    url = urlsplit(base_url)
    base = url.path.rstrip("/")
    base = base.removesuffix(path if base.endswith(path) else path.rpartition("/")[0])
    return url._replace(path=base + path, fragment="").geturl()


def refuse_stray_keys(url: str, variables: Iterable[str]) -> None:
    """Else changing the address in a copied target would hand one vendor's key to another."""
    for variable in variables:
        for vendor in VENDORS:
            if variable in vendor.key_variables and not vendor.serves(urlsplit(url)):
                raise InputError(
                    f"{variable} is {vendor.name}'s key, and is sent only to https://{vendor.domains[0]}",
                    hint="Put the key for this address in a variable of another name, such as MY_KEY.",
                )


class Address(NamedTuple):
    """Of one call, on an endpoint's host. It may hold keys."""

    method: str
    path: str  # with the query, encoded
    headers: dict[str, str]  # besides the endpoint's, with names in lower case


class Endpoint:
    """Making one reads the keys, and raises InputError if one is missing. It has no printable form."""

    def __init__(
        self,
        url: str,
        headers: dict[str, str],
        api_key_env: str | None,
        more_keys: Iterable[str],
        vendor: Vendor = UNKNOWN,
        key_header: str = "authorization",
    ) -> None:
        shown = urlsplit(url)
        self.vendor = vendor  # whose error codes apply. Only the address decides whose key is sent
        self.advice = (
            "Check the address."
            if vendor.is_application
            else "Check `model`, and `base_url`, which usually ends in /v1."
        )
        self.address = f"{shown.scheme}://{shown.netloc.rpartition('@')[2]}{shown.path}"
        headers = {name.lower(): value for name, value in headers.items()}
        if not api_key_env and (owner := vendor_at(shown)) and not any(map(names_a_key, headers)):
            api_key_env = owner.key_variable
        if api_key_env:
            scheme = "Bearer " if key_header == "authorization" else ""
            headers.setdefault(key_header, scheme + "${" + api_key_env + "}")
        self.variables = sorted({*VARIABLE.findall(" ".join([url, *headers.values()])), *more_keys})
        for variable in self.variables:
            value = read_variable(variable).strip()
            if not value or CONTROL.search(value):
                raise InputError(f"the environment variable {variable} is empty, or holds more than one line")
        self.headers = {"content-type": "application/json"} | {name: reveal(value) for name, value in headers.items()}
        real = urlsplit(VARIABLE.sub(lambda match: quote(reveal(match[0]), safe=""), url))
        self.url = real._replace(netloc=real.netloc.rpartition("@")[2]).geturl()
        self.path = real.path or "/"
        self._login = None
        if real.username:
            self._login = b64encode(f"{unquote(real.username)}:{unquote(real.password or '')}".encode()).decode()
            self.headers.setdefault("authorization", f"Basic {self._login}")
        self._hider = KeyHider(self.variables)

    def hide_keys(self, text: str) -> str:
        return self._hider(text.replace(self._login, "…") if self._login else text)
