"""The options of every command that reaches a server."""

from typing import Annotated

from cyclopts import Parameter

ServerUrl = Annotated[
    str | None, Parameter(help="The server's address; by default GAUGELINE_SERVER. GAUGELINE_TOKEN holds your token.")
]
AllowHttp = Annotated[bool, Parameter(help="Send the token unencrypted, even to another machine.")]
