"""Home, and the list of runs."""

from fastapi import APIRouter, Request, Response

from gaugeline.api.runs import list_runs
from gaugeline.web.areas import Entry
from gaugeline.web.parameters import Place
from gaugeline.web.rendering import render

router = APIRouter()
NAVIGATION = [Entry("Home", "/", 0)]


@router.get("/")
def home(request: Request, place: Place) -> Response:
    return render(request, "runs/home.html", runs=list_runs(workspace=place).runs)
