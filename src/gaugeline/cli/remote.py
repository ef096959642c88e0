"""The options of every command that reaches a server."""

from typing import Annotated

from cyclopts import Parameter

ServerUrl = Annotated[
    str | None, Parameter(help="The server's address; by default GAUGELINE_SERVER. GAUGELINE_TOKEN holds your token.")
]
NamedServer = Annotated[  # `latest` is another run there, so no variable sends these commands to a server
    str | None, Parameter(help="Work on this server instead of the store at hand. GAUGELINE_TOKEN holds your token.")
]
AllowHttp = Annotated[bool, Parameter(help="Send the token unencrypted, even to another machine.")]
