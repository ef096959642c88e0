"""A provider for each vendor that has a preset: `openai` with that vendor's address and quirks."""

from pydantic import create_model

from gaugeline.targets.base import provider
from gaugeline.targets.builtin.openai import OpenAI
from gaugeline.targets.http.endpoint import VENDORS, Url

for vendor in VENDORS:
    if vendor.presets:
        preset = create_model(
            vendor.presets[0].title(),
            __base__=OpenAI,
            __doc__=f"Chat Completions at {vendor.name}.",
            base_url=(Url, vendor.base_url),
        )
        preset.default_vendor = vendor
        provider(*vendor.presets)(preset)
