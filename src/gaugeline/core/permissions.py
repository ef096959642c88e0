"""The permissions that service functions require. `auth` says which roles and token scopes grant them."""

from enum import StrEnum


class Permission(StrEnum):
    ACCOUNT = "account"  # one's own password and tokens, which no token may touch
    ENTER = "enter"  # any member of the workspace
    READ = "read"  # see and export runs, scores, datasets and prompts
    LABEL = "label"  # label answers, without seeing which version gave them or how they were scored
    EDIT = "edit"  # add and change runs, datasets, prompts and baselines
    TRACE = "trace"  # send traces and feedback, without reading any
    SIGN_OFF = "signoff"
    ADMIN = "admin"  # this workspace's members, settings and audit
    SERVER = "server"  # accounts and workspaces
