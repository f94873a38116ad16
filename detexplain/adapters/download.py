"""Fetching a known model's files into the cache."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from platformdirs import user_cache_path

from detexplain.adapters.cards import Download
from detexplain.core.errors import InputError, first_line
from detexplain.io.files import sha256
from detexplain.system.progress import progress_bar

_HUB_FILE = re.compile(r"https://huggingface\.co/([^/]+/[^/]+)/resolve/([^/]+)/(.+)")
_CONNECT_SECONDS = 4
_PATIENCE_SECONDS = 30


class DownloadError(InputError):
    """A file is not in the cache, and its address gave no good copy."""


def cache_folder() -> Path:
    home = os.environ.get("DETEXPLAIN_HOME")
    return Path(home).expanduser() if home else user_cache_path("detexplain")


def fetch(model: str, files: Sequence[Download]) -> dict[str, Path]:
    """Where each file is, with its checksum: in the model's folder, or in the hub's own cache."""
    folder = cache_folder() / model
    paths = {file.file: folder / file.file for file in files}
    for file in files:
        path, cause = paths[file.file], None
        if path.exists():
            if sha256(path) != file.sha256:
                # It may have been put there by hand, so it is not ours to replace.
                raise InputError(
                    f"{path} is not the official file: it holds {path.stat().st_size:,} bytes "
                    f"({file.bytes:,} expected), and its checksum differs. Remove it to download "
                    "it again, or load it by its path."
                )
        elif address := _HUB_FILE.fullmatch(file.url):
            cached = _from_hub(file, *address.groups())
            paths[file.file], cause = (cached, None) if isinstance(cached, Path) else (path, cached)
        else:
            cause = _download(file, path)
        if cause:
            wanted = (f"{f.url} as {folder / f.file}" for f in files if not paths[f.file].exists())
            raise DownloadError(
                f"Can't download {model}: {cause}. Get it another way, and save "
                f"{' and '.join(wanted)}"
            )
    return paths


def hub_file(repository: str, name: str, revision: str | None = None) -> Path | None:
    """Through the hub's own client, with its token, cache, retries and offline mode.

    None if the repository has no such file.
    """
    import huggingface_hub
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

    try:
        return Path(huggingface_hub.hf_hub_download(repository, name, revision=revision))
    except LocalEntryNotFoundError:  # offline, so whether it is there is unknown
        raise
    except EntryNotFoundError:
        return None


def _from_hub(file: Download, repository: str, revision: str, name: str) -> Path | str:
    """The file, or why there is none."""
    try:
        path = hub_file(repository, name, revision)
    except Exception as error:  # the client's and its transport's errors share no base class
        return f"the hub gave no copy ({first_line(error)})"
    if path is None:
        return "the hub has no such file"
    return path if sha256(path) == file.sha256 else f"the hub's copy, {path}, fails its checksum"


def save_url(url: str, path: Path, title: str, patience: float) -> None:
    """With a progress bar. `patience` is how many seconds of silence are borne."""
    import requests

    with requests.get(url, stream=True, timeout=(_CONNECT_SECONDS, patience)) as response:
        response.raise_for_status()
        total = int(response.headers.get("Content-Length", 0))
        with path.open("wb") as file, progress_bar(title, total, "bytes", True) as advance:
            for chunk in response.iter_content(1 << 18):
                advance(file.write(chunk))


def _download(file: Download, path: Path) -> str | None:
    """Returns why it failed, if it did. pooch moves the file in only once its checksum holds."""
    import pooch  # slow to import, and not needed once a model is cached
    import requests

    host = urlsplit(file.url).netloc

    def transfer(url: str, partial: str, _: object) -> None:
        save_url(url, Path(partial), f"Downloading {file.file}", _PATIENCE_SECONDS)

    pooch.get_logger().setLevel("WARNING")
    try:
        pooch.retrieve(
            file.url, f"sha256:{file.sha256}", path.name, path.parent, downloader=transfer
        )
    except requests.HTTPError as error:
        return f"{host} answered {getattr(error.response, 'status_code', 'with an error')}"
    except requests.exceptions.ChunkedEncodingError:
        return f"the connection to {host} broke off"
    except requests.RequestException:
        return f"{host} can't be reached"
    except ValueError:
        return f"what {host} sent fails its checksum"
    except OSError as error:
        raise InputError(
            f"Can't write in {path.parent}: {error.strerror or error}. Free some space, or set "
            "DETEXPLAIN_HOME to another folder."
        ) from error
    return None
