"""The endpoints that tracing SDKs send to. A successful reply means that the spans are stored."""

import asyncio
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from starlette.datastructures import UploadFile
from starlette.requests import ClientDisconnect

from gaugeline.core.errors import InputError, Stopped
from gaugeline.core.messages import msg
from gaugeline.traces.batches import Batch, TooLarge, decode_json
from gaugeline.traces.formats import cozeloop, otlp
from gaugeline.traces.service import ingest
from gaugeline.ui.errors import PROTOBUF, media_type
from gaugeline.ui.transfers import body_limit

MAX_BATCH = 64 * 2**20  # bytes, before and after unzipping
MAX_PENDING_REQUESTS = 64  # requests
MAX_PENDING_BYTES = 256 * 2**20  # the size of those requests together
STORE_TIMEOUT_SECONDS = 5  # more for a large body. An OTLP exporter gives up after 10, and needs time to retry
READ_TIMEOUT_SECONDS = 60

Result = TypeVar("Result")
router = APIRouter()
# Ingest has its own threads, so that a busy database does not hold up pages.
_pool = ThreadPoolExecutor(4, "ingest")
_pending_bytes: dict[object, int] = {}


@router.post("/v1/traces")
@body_limit(MAX_BATCH)
async def traces(request: Request) -> Response:
    return await _otlp(request, otlp.from_protobuf, otlp.from_json, "rejectedSpans")


@router.post("/v1/logs")
@body_limit(MAX_BATCH)
async def logs(request: Request) -> Response:
    return await _otlp(request, otlp.logs_from_protobuf, otlp.logs_from_json, "rejectedLogRecords")


@router.post("/v1/loop/traces/ingest")
@body_limit(MAX_BATCH)
async def loop_spans(request: Request) -> Response:
    batch = await _ingest_body(request, lambda body: cozeloop.from_json(decode_json(body)))
    if batch.rejected:  # the protocol has no partial success, and sending the others again does no harm
        message = "{rejected:,} of {total:,} spans were not stored: {reason}"
        rejected, reason = batch.rejected, batch.rejection_reason
        raise InputError(message, code="spans_rejected", rejected=rejected, total=batch.span_count, reason=reason)
    return JSONResponse({"code": 0, "msg": ""})


@router.post("/v1/loop/files/upload")
@body_limit(MAX_BATCH)
async def loop_file(request: Request) -> Response:
    with _admitted():
        async with request.form(max_files=1, max_fields=10) as form:
            if not isinstance(file := form.get("file"), UploadFile):
                raise InputError("the form needs a `file`", code="missing_trace_file")
            name, source, workspace = file.filename or "", file.file, request.state.workspace
            await _run_in_pool(lambda: ingest(lambda: cozeloop.from_file(name, source.read()), workspace=workspace))
    return JSONResponse({"code": 0, "msg": ""})


async def run_queued(work: Callable[[], Result]) -> Result:
    """Run a write that is safe to repeat under the same limits as ingest."""
    with _admitted():
        return await _run_in_pool(work)


async def _otlp(
    request: Request, from_protobuf: Callable[[bytes], Batch], from_json: Callable[[Any], Batch], rejected: str
) -> Response:
    if media_type(request) == "application/json":
        batch = await _ingest_body(request, lambda body: from_json(decode_json(body)))
        partial = {rejected: str(batch.rejected), "errorMessage": batch.rejection_reason}
        return JSONResponse({"partialSuccess": partial} if batch.rejected else {})
    if media_type(request) != PROTOBUF:
        raise HTTPException(415, msg("The Content-Type must be {protobuf} or application/json.", protobuf=PROTOBUF))
    batch = await _ingest_body(request, from_protobuf)
    reply = ExportTraceServiceResponse()  # the same on the wire for logs
    if batch.rejected:
        reply.partial_success.rejected_spans = batch.rejected
        reply.partial_success.error_message = batch.rejection_reason
    return Response(reply.SerializeToString(), media_type=PROTOBUF)


async def _ingest_body(request: Request, decode: Callable[[bytes], Batch]) -> Batch:
    encoding = request.headers.get("content-encoding", "").strip().lower()
    if encoding not in ("", "identity", "gzip", "deflate"):
        raise HTTPException(415, msg("The Content-Encoding must be gzip or deflate, or absent."))
    with _admitted() as count_bytes:
        chunks = []
        async with asyncio.timeout(READ_TIMEOUT_SECONDS):
            async for chunk in request.stream():
                count_bytes(len(chunk))
                chunks.append(chunk)

        def batch() -> Batch:
            body = b"".join(chunks)
            return decode(body if encoding in ("", "identity") else _unzipped(body))

        try:
            return await _run_in_pool(lambda: ingest(batch, workspace=request.state.workspace), sum(map(len, chunks)))
        finally:
            chunks.clear()  # dropped work stays in the queue for as long as the store is busy


@contextmanager
def _admitted() -> Iterator[Callable[[int], None]]:
    """Admit a request unless too much is pending. Only the event loop counts, so it needs no lock."""

    def count_bytes(size: int) -> None:
        _pending_bytes[count_bytes] = _pending_bytes.get(count_bytes, 0) + size
        if len(_pending_bytes) > MAX_PENDING_REQUESTS or sum(_pending_bytes.values()) > MAX_PENDING_BYTES:
            raise HTTPException(429, msg("Too much is waiting to be stored. Send it again."))

    try:
        count_bytes(0)
        yield count_bytes
    except TooLarge as error:
        raise HTTPException(413, error.message) from None
    except (Stopped, TimeoutError, ClientDisconnect, MemoryError):  # a sender need not learn the store's name
        raise HTTPException(503, msg("The data could not be stored just now. Send it again.")) from None
    finally:
        del _pending_bytes[count_bytes]


async def _run_in_pool(work: Callable[[], Result], size: int = 0) -> Result:
    """Run work in the pool. If it times out before it starts it is dropped; if it has started, repeating it is
    harmless.
    """
    async with asyncio.timeout(STORE_TIMEOUT_SECONDS + size / 2**18):
        return await asyncio.wrap_future(_pool.submit(work))


def _unzipped(body: bytes) -> bytes:
    unzipper = zlib.decompressobj(zlib.MAX_WBITS | 32)  # gzip or zlib, by its header
    try:
        plain = unzipper.decompress(body, MAX_BATCH + 1)
    except zlib.error as error:
        raise InputError("the body cannot be unzipped: {cause}", code="invalid_compressed_body", cause=error) from None
    if len(plain) > MAX_BATCH:
        message = "The request is over the limit of {limit} MB when unzipped."
        raise TooLarge(message, code="unzipped_body_too_large", limit=MAX_BATCH // 2**20)
    if not unzipper.eof or unzipper.unused_data:
        raise InputError("the body cannot be unzipped: it is not one whole stream", code="incomplete_compressed_body")
    return plain
