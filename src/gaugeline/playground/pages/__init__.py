"""The playground, and the prompts that are saved from it."""

from fastapi import APIRouter

from gaugeline.playground.pages import prompts, trying
from gaugeline.ui.rendering import NavigationItem

NAVIGATION = [NavigationItem("Playground", "/playground", 50, also=("/prompts",))]

router = APIRouter()
router.include_router(trying.router)
router.include_router(prompts.router)
