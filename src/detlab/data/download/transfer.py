"""One file over HTTP: resumed, retried and verified."""

import hashlib
import re
import threading
import time
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit

import requests

from detlab.data.download.catalogue import Remote
from detlab.data.progress import Progress, unseen
from detlab.errors import DetlabError

PAUSES = (
    1,
    2,
    4,
)  # seconds before each new attempt; the count starts again whenever more of the file arrives
TIMEOUT = 30
CHUNK = 1 << 16


class NotPublished(DetlabError):
    """The server says that it has no such file."""


class _Passing(Exception):
    """A failure that another attempt may not meet."""


class Client:
    """Fetches files, from any number of threads. Proxies and certificates are as the environment sets them."""

    def __init__(self, mirror: str | None = None) -> None:
        if mirror and not re.fullmatch(
            r"https?://([^/\s]*@)?([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?(/\S*)?", mirror
        ):
            raise DetlabError("mirror is not a web address; write it as https://HOST or https://HOST/FOLDER.")
        self.mirror = mirror
        self._own = threading.local()

    def fetch(self, remote: Remote, target: Path, progress: Progress = unseen) -> Path:
        """`target` appears only once it is whole, and is not fetched again."""
        if target.exists():
            return target
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = _partial(target)
        self._persist(remote, partial, progress)
        if remote.md5 and _md5(partial, f"Verifying {remote.name}", progress) != remote.md5:
            partial.unlink()
            raise DetlabError(
                f"{self._describe(remote)} does not have the published checksum, and was discarded; "
                "run the command again, or set mirror= to another host."
            )
        return partial.replace(target)

    def _persist(self, remote: Remote, partial: Path, progress: Progress) -> None:
        pauses, furthest = iter(PAUSES), _size(partial)
        while True:
            try:
                return self._attempt(remote, partial, progress)
            except (requests.RequestException, _Passing) as error:
                if _size(partial) > furthest:
                    pauses, furthest = iter(PAUSES), _size(partial)
                if (pause := next(pauses, None)) is None:
                    raise DetlabError(
                        f"{self._describe(remote)} did not arrive ({_cause(error)}); "
                        "run the command again to go on from here, or set mirror= to another host."
                    ) from error
                time.sleep(pause)

    def _attempt(self, remote: Remote, partial: Path, progress: Progress) -> None:
        # Without a checksum, nothing would notice two halves of different versions.
        have = _size(partial) if remote.md5 else 0
        if remote.md5 and have >= remote.size:
            return
        headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
        with self._session().get(
            self._url(remote), headers=headers, stream=True, timeout=TIMEOUT
        ) as response:
            self._require_success(remote, response)
            position = have if response.status_code == HTTPStatus.PARTIAL_CONTENT else 0
            length = response.headers.get("Content-Length", "")
            total = position + int(length) if length.isdecimal() else remote.size
            if remote.md5 and total != remote.size:
                raise DetlabError(
                    f"{self._describe(remote)} has {total:,} bytes and not the published {remote.size:,}; "
                    "see whether the network wants a login, or set mirror= to another host."
                )
            with partial.open("ab" if have else "wb") as file:
                for chunk in response.iter_content(CHUNK):
                    # A server that ignores ranges starts over, and what is already here is passed by.
                    file.write(chunk[max(have - position, 0) :])
                    position += len(chunk)
                    progress(f"Downloading {remote.name}", position, max(total, position))
        if remote.md5 and position < remote.size:
            raise _Passing("the connection closed early")

    def _require_success(self, remote: Remote, response: requests.Response) -> None:
        status = response.status_code
        if status >= HTTPStatus.INTERNAL_SERVER_ERROR or status == HTTPStatus.TOO_MANY_REQUESTS:
            raise _Passing(f"HTTP {status}")
        if status not in (HTTPStatus.OK, HTTPStatus.PARTIAL_CONTENT):
            kind = NotPublished if status == HTTPStatus.NOT_FOUND else DetlabError
            raise kind(
                f"{self._describe(remote)} is not available (HTTP {status}); "
                f"set mirror= to a host that has {remote.path}."
            )

    def _session(self) -> requests.Session:
        if not hasattr(self._own, "session"):
            self._own.session = requests.Session()
        return self._own.session

    def _url(self, remote: Remote) -> str:
        return f"{(self.mirror or remote.host).rstrip('/')}/{remote.path}"

    def _describe(self, remote: Remote) -> str:
        """Not the whole address, since a mirror's may hold a password."""
        return f"{remote.name} from {urlsplit(self._url(remote)).hostname}"


def bytes_to_come(remote: Remote, target: Path) -> int:
    return 0 if target.exists() else max(remote.size - _size(_partial(target)), 0)


def _partial(target: Path) -> Path:
    return target.with_name(f"{target.name}.partial")


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _md5(path: Path, activity: str, progress: Progress) -> str:
    digest, total = hashlib.md5(usedforsecurity=False), _size(path)
    with path.open("rb") as file:
        while chunk := file.read(16 * CHUNK):
            digest.update(chunk)
            progress(activity, file.tell(), total)
    return digest.hexdigest()


def _cause(error: Exception) -> str:
    causes = {
        requests.exceptions.ProxyError: "the proxy did not connect",
        requests.exceptions.SSLError: "no trusted connection; REQUESTS_CA_BUNDLE names other certificates",
        requests.Timeout: f"no answer in {TIMEOUT} s",
        requests.ConnectionError: "no connection",
        requests.RequestException: "the transfer broke off",
    }
    return next((cause for kind, cause in causes.items() if isinstance(error, kind)), str(error))
