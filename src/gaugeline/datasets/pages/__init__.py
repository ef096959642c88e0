"""Datasets: uploading, browsing, editing and checking them."""

from fastapi import APIRouter

from gaugeline.datasets.pages import browsing, checking, editing, uploading
from gaugeline.ui.areas import Entry

NAVIGATION = [Entry("Datasets", "/datasets", 40, also=("/uploads",))]

router = APIRouter()
for module in (browsing, checking, editing, uploading):
    router.include_router(module.router)
