"""Read the start of a file over HTTP, fetching little more than is asked for."""

import re
import time
from collections.abc import Iterator
from http.client import responses
from urllib.parse import urljoin, urlsplit

import requests
from urllib3.exceptions import HTTPError

from llama_assay.errors import InputError
from llama_assay.system.progress import tell

ATTEMPTS = 4
FIRST_PAUSE_SECONDS = 0.5
LONGEST_PAUSE_SECONDS = 10.0
# The hub counts requests in windows of five minutes.
LONGEST_ASKED_PAUSE_SECONDS = 310.0
TIMEOUT_SECONDS = 20.0
MAX_REDIRECTS = 10

_PIECE = 64 << 10
_REDIRECTS = {301, 302, 303, 307, 308}
_TRANSIENT = {408, 429, 500, 502, 503, 504}
_CONTENT_RANGE = re.compile(r"bytes (\d{1,20})-(\d{1,20})/(\d{1,20}|\*)")
_DENIED = "it is private, gated or missing (for Hugging Face, check the name and HF_TOKEN)"
_HINTS = {401: _DENIED, 403: _DENIED, 404: "check the name and the revision"}


class Refused(InputError):
    """The server has answered: it has no such file, or none for us."""


class _Transient(Exception):
    def __init__(self, cause: str, pause: float = 0.0) -> None:
        super().__init__(cause)
        self.pause = pause


class _Session(requests.Session):
    def get_redirect_target(self, resp: requests.Response) -> None:
        """Leave redirects to us: requests reads their bodies whole, whatever their size."""


class RemoteStream:
    def __init__(self, url: str, token: str | None = None, *, ranged: bool = True) -> None:
        self.size: int | None = None
        self.transferred = 0
        self._first_url = self._url = url
        self._token = token
        self._ranged = ranged
        self._etag: str | None = None
        self._position = 0
        self._session = _Session()
        self._response: requests.Response | None = None
        self._pieces = self._fetch_with_retries()

    def read(self) -> bytes:
        piece = next(self._pieces, b"")
        self._position += len(piece)
        return piece

    def close(self) -> None:
        self._hang_up()
        self._session.close()

    def _hang_up(self) -> None:
        if self._response is not None:
            self._response.close()

    def _fetch_with_retries(self) -> Iterator[bytes]:
        for attempt in range(1, ATTEMPTS + 1):
            pause = FIRST_PAUSE_SECONDS * 2 ** (attempt - 1)
            # The signed address that a redirect gave us may have expired.
            self._url = self._first_url
            try:
                yield from self._fetch()
                return
            except _Transient as error:
                cause, pause = str(error), max(pause, error.pause)
            # These exceptions quote the URL, whose query may hold a signature.
            except requests.exceptions.SSLError:
                raise InputError("the TLS handshake failed; check the certificate") from None
            except requests.Timeout:
                cause = f"no answer in {TIMEOUT_SECONDS:g} s"
            except requests.ConnectionError:
                cause = "cannot connect to the server"
            except ValueError:
                raise InputError("not a valid URL, or redirected to one that is not") from None
            except (OSError, HTTPError):
                cause = "the connection broke or stalled"
            self._hang_up()
            if pause > LONGEST_ASKED_PAUSE_SECONDS:
                cause, pause = f"{cause}, and it asks to wait {pause:.0f} s", LONGEST_PAUSE_SECONDS
            elif pause > LONGEST_PAUSE_SECONDS and attempt < ATTEMPTS:
                tell(f"{urlsplit(self._url).hostname} limits requests; waiting {pause:.0f} s")
            if attempt < ATTEMPTS:
                time.sleep(pause)
        raise InputError(f"{cause}; gave up after {ATTEMPTS} attempts")

    def _fetch(self) -> Iterator[bytes]:
        while self.size is None or self._position < self.size:
            length = _next_length(self._position)
            response = self._request(length)
            if response.status_code == 416:
                return
            _check_status(response)
            if response.status_code == 200:
                yield from self._whole(response)
                return
            yield from self._range(response, length)

    def _request(self, length: int) -> requests.Response:
        headers = {"Accept-Encoding": "identity", "User-Agent": "llama-assay"}
        if self._ranged:
            headers["Range"] = f"bytes={self._position}-{self._position + length - 1}"
        for _ in range(MAX_REDIRECTS + 1):
            self._hang_up()
            own_host = _origin(self._url) == _origin(self._first_url)
            self._response = response = self._session.get(
                self._url,
                headers=headers,
                auth=self._sign if self._token and own_host else None,
                stream=True,
                allow_redirects=False,
                timeout=TIMEOUT_SECONDS,
            )
            if response.status_code not in _REDIRECTS or "Location" not in response.headers:
                return response
            self._url = urljoin(self._url, response.headers["Location"])
        raise InputError(f"more than {MAX_REDIRECTS} redirects")

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def _range(self, response: requests.Response, length: int) -> Iterator[bytes]:
        found = _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", "").strip())
        if not found or int(found[1]) != self._position or int(found[2]) < self._position:
            raise InputError("the server answered with another range than the one asked for")
        self._same_file(response, None if found[3] == "*" else int(found[3]))
        end = min(self._position + length, int(found[2]) + 1)
        while self._position < end:
            if not (piece := self._receive(response, end - self._position)):
                raise _Transient("the connection broke or stalled")
            yield piece

    def _whole(self, response: requests.Response) -> Iterator[bytes]:
        length = response.headers.get("Content-Length", "")
        self._same_file(response, int(length) if length.isdecimal() else None)
        seen = self._position
        while piece := self._receive(response, _PIECE):
            if seen < len(piece):
                yield piece[seen:]
            seen = max(seen - len(piece), 0)

    def _receive(self, response: requests.Response, length: int) -> bytes:
        piece: bytes = response.raw.read(length)
        self.transferred += len(piece)
        return piece

    def _same_file(self, response: requests.Response, size: int | None) -> None:
        etag = response.headers.get("ETag")
        for before, now in ((self.size, size), (self._etag, etag)):
            if self._position and None not in (before, now) and before != now:
                raise InputError("the file changed on the server while it was read; try again")
        self.size = self.size if size is None else size
        self._etag = etag


def _next_length(position: int) -> int:
    """Ranges grow, to save round trips, but the last overshoots by under 1 MiB or a quarter."""
    return max(_PIECE, min(3 * position, 768 << 10), min(position // 5, 8 << 20))


def _origin(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


def describe_status(status: int) -> str:
    cause = f"HTTP {status} {responses.get(status, '')}".strip()
    return f"{cause}: {_HINTS[status]}" if status in _HINTS else cause


def _check_status(response: requests.Response) -> None:
    status = response.status_code
    cause = describe_status(status)
    if status in _TRANSIENT:
        # Every answer of the hub has this header. Only one with status 429 asks for a pause.
        limits = response.headers.get("RateLimit", "") * (status == 429)
        waits = [response.headers.get("Retry-After", ""), *re.findall(r"; *t=(\d+)", limits)]
        raise _Transient(cause, max(map(float, filter(str.isdecimal, waits)), default=0.0))
    if status in _HINTS:
        raise Refused(cause)
    if status not in (200, 206):
        raise InputError(cause)
    if response.headers.get("Content-Encoding", "identity").lower() != "identity":
        raise InputError("the server compressed its answer though asked not to; download the file")
