"""A workspace's members and audit, the server's accounts, and one's own account."""

from fastapi import APIRouter

from gaugeline.auth.pages import account, members, server
from gaugeline.core.access import Permission
from gaugeline.ui.rendering import NavigationItem

router = APIRouter()
for _part in (members, server, account):
    router.include_router(_part.router)
NAVIGATION = [NavigationItem("Team", "/team", 90, permission=Permission.ADMIN)]
