"""The commands for a server's accounts."""

import sys
from getpass import getpass
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from gaugeline.core.errors import InputError
from gaugeline.ui.output import AsJson, echo, show_json, show_table

if TYPE_CHECKING:
    from gaugeline.core.access import Person


def add_person(name: str, /, *, server_admin: bool = False, no_password: bool = False, json: AsJson = False) -> None:
    """Add an account. The password is asked for, or read from standard input.

    Parameters
    ----------
    name
        What they sign in with, and what their sign-offs and labels carry.
    server_admin
        Let them manage accounts and workspaces, and be an admin of each.
    no_password
        For CI: it cannot sign in, and only holds tokens.
    """
    from gaugeline.auth.service import people

    _show_person(
        people.add_person(name, password=None if no_password else _password(), server_admin=server_admin), json
    )


def list_people(*, json: AsJson = False) -> None:
    """List the accounts and their roles."""
    from gaugeline.auth.service import people

    result = people.list_people()
    if json:
        return show_json(result)
    rows = ((each.name, _standing(each)) for each in result.people)
    return show_table(
        ("name", "standing"), rows, empty="Nobody yet. Add someone with `gaugeline admin person add NAME`."
    )


def password(name: str, /, *, json: AsJson = False) -> None:
    """Set a password, asked for or read from standard input. It revokes the person's sessions and tokens."""
    from gaugeline.auth.service import people

    _show_person(people.reset_password(name, _password()), json)


def set_person(
    name: str,
    /,
    *,
    server_admin: Annotated[bool | None, Parameter(negative="--no-server-admin")] = None,
    disabled: Annotated[bool | None, Parameter(negative="--enabled")] = None,
    json: AsJson = False,
) -> None:
    """Change an account.

    Parameters
    ----------
    server_admin
        Whether they manage accounts and workspaces.
    disabled
        Disabling revokes their sessions and tokens.
    """
    from gaugeline.auth.service import people

    if server_admin is None and disabled is None:
        raise InputError("give one of --disabled, --enabled, --server-admin and --no-server-admin")
    _show_person(people.change_person(name, server_admin=server_admin, disabled=disabled), json)


def _password() -> str:
    """Never an argument, which the shell's history and the list of processes would show."""
    if not sys.stdin.isatty():
        return sys.stdin.readline().rstrip("\r\n")
    try:
        if (typed := getpass("Password: ")) == getpass("The same again: "):
            return typed
    except EOFError:
        raise InputError("no password was typed") from None
    raise InputError("the two passwords differ")


def _standing(person: "Person") -> str:
    marks = {"disabled": person.disabled, "server admin": person.server_admin, "no password": not person.has_password}
    roles = [f"{role} of {name}" for name, role in sorted(person.roles.items())]
    return ", ".join([*(mark for mark, holds in marks.items() if holds), *roles]) or "in no workspace"


def _show_person(person: "Person", json: bool) -> None:
    return show_json(person) if json else echo(f"{person.name}: {_standing(person)}")
