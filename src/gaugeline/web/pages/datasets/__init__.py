"""Datasets: uploading, browsing, editing and checking them."""

from fastapi import APIRouter

from gaugeline.web.areas import Entry
from gaugeline.web.pages.datasets import browsing, checking, editing, uploading

NAVIGATION = [Entry("Datasets", "/datasets", 40, also=("/uploads",))]

router = APIRouter()
for module in (browsing, checking, editing, uploading):
    router.include_router(module.router)
