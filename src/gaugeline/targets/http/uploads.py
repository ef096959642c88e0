"""For the platforms that take a picture only as a web address, or as a file that was uploaded first."""

from base64 import b64decode
from uuid import uuid4

from gaugeline.core.answer import Answer
from gaugeline.targets.http.endpoint import Address
from gaugeline.targets.http.provider import HttpProvider
from gaugeline.targets.services import Services
from gaugeline.targets.wire.reader import Reader, Reported, parse


class _FileId(Reader):
    def read_body(self, body: bytes) -> None:
        reply = parse(body)
        if reply.get("code"):
            raise Reported(reply)
        self._id = str(reply.get("data", reply)["id"])
        self.complete = self.ended = True

    def answer(self) -> Answer:
        return Answer(self._id if self.complete else "")


async def upload(target: HttpProvider, path: str, data_url: str, fields: dict[str, str], services: Services) -> str:
    """Gives the file's id. Raises Fault."""
    head, _, data = data_url.partition(",")
    media_type, boundary = head.removeprefix("data:").partition(";")[0], uuid4().hex
    opening = f"--{boundary}\r\nContent-Disposition: form-data; name="
    form = "".join(f'{opening}"{name}"\r\n\r\n{value}\r\n' for name, value in fields.items())
    form += f'{opening}"file"; filename="image.{media_type.rpartition("/")[2]}"\r\nContent-Type: {media_type}\r\n\r\n'
    body = form.encode(errors="replace") + b64decode(data) + f"\r\n--{boundary}--\r\n".encode()
    address = Address("POST", path, {"content-type": f"multipart/form-data; boundary={boundary}"})
    return (await target.send(body, _FileId(), services, streamed=False, to=address)).output
