"""What a verb may need, and what each role may do."""

from enum import StrEnum
from typing import Literal


class Need(StrEnum):
    ENTER = "enter"  # any member of the workspace
    READ = "read"  # see and export runs, scores, datasets and prompts
    LABEL = "label"  # label answers, without seeing which version gave them or how they were scored
    EDIT = "edit"  # add and change runs, datasets, prompts and baselines
    SIGN_OFF = "signoff"
    ADMIN = "admin"  # this workspace's members, settings and audit
    SERVER = "server"  # accounts and workspaces


Role = Literal["viewer", "reviewer", "editor", "admin"]

# Who may sign off is a setting of the workspace, so no role brings it.
ROLES: dict[Role, frozenset[Need]] = {
    "viewer": frozenset({Need.ENTER, Need.READ}),
    "reviewer": frozenset({Need.ENTER, Need.LABEL}),
    "editor": frozenset({Need.ENTER, Need.READ, Need.LABEL, Need.EDIT}),
    "admin": frozenset({Need.ENTER, Need.READ, Need.LABEL, Need.EDIT, Need.ADMIN}),
}
EVERYTHING = frozenset(Need)
