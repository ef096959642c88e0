"""One run, a comparison of two, the choice among several, and their cases."""

from fastapi import APIRouter

from gaugeline.evaluation.pages.results import cases, figures

router = APIRouter()
router.include_router(figures.router)
router.include_router(cases.router)
