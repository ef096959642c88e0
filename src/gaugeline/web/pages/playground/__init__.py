"""The playground, and the prompts that are saved from it."""

from fastapi import APIRouter

from gaugeline.web.areas import Entry
from gaugeline.web.pages.playground import prompts, trying

NAVIGATION = [Entry("Playground", "/playground", 50, also=("/prompts",))]

router = APIRouter()
router.include_router(trying.router)
router.include_router(prompts.router)
