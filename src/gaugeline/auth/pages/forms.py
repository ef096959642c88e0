"""What the area's forms share."""

from collections.abc import Callable
from typing import Annotated

from fastapi import Form, Request, Response

from gaugeline.auth.parameters import JsonText
from gaugeline.auth.workspace import Workspace
from gaugeline.core.errors import InputError
from gaugeline.ui.errors import Problem, problems_of
from gaugeline.ui.rendering import redirect

Text = Annotated[JsonText, Form()]
Texts = Annotated[list[JsonText], Form(default_factory=list)]
Secret = Annotated[str, Form()]
Flag = Annotated[bool, Form()]
Page = Callable[[Request, Workspace, list[Problem]], Response]


def submitted(request: Request, workspace: Workspace, change: Callable[[], object], page: Page, then: str) -> Response:
    try:
        change()
    except InputError as error:
        return page(request, workspace, problems_of(error))
    return redirect(then)
