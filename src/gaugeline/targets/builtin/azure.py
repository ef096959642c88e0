"""Azure OpenAI, under either style of address."""

from typing import ClassVar
from urllib.parse import parse_qsl, quote, urlsplit

from pydantic import Field

from gaugeline.core.options import Text
from gaugeline.targets.base import provider
from gaugeline.targets.builtin.openai import OpenAI
from gaugeline.targets.http.endpoint import Url, with_path
from gaugeline.targets.http.vendors import AZURE, Vendor

DATED_VERSION = "2024-10-21"  # for an address that names a deployment but no version


@provider("azure")
class Azure(OpenAI):
    """Azure OpenAI. `model` is the name of the deployment."""

    usual_vendor: ClassVar[Vendor] = AZURE
    key_header: ClassVar[str] = "api-key"

    base_url: Url = Field()
    """The resource, as in https://NAME.openai.azure.com, or a whole address from the portal."""
    api_version: Text | None = None
    """A date selects the older style of address, which names the deployment."""

    @property
    def url(self) -> str:
        base = urlsplit(self.base_url)
        root, _, rest = f"{base.path.rstrip('/')}/".partition("/openai/")
        in_address = dict(parse_qsl(base.query)).get("api-version")
        version = in_address or self.api_version or (DATED_VERSION if rest.startswith("deployments/") else "")
        if rest.startswith("v1/") or not version[:1].isdigit():
            style = "/v1"
        elif self.api == "responses":
            style = ""
        else:
            style = "/deployments/" + (rest.split("/")[1] if rest.startswith("deployments/") else quote(self.model, ""))
        query = base.query if in_address or not version else f"{base.query}&api-version={quote(version)}".lstrip("&")
        return with_path(base._replace(path=f"{root.rstrip('/')}/openai{style}", query=query).geturl(), self.wire.path)
