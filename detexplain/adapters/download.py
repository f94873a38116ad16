"""Downloads a known model's files into the cache, and verifies their checksums."""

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
    """Return the folder for downloads and exports: DETEXPLAIN_HOME, or the user's cache."""
    home = os.environ.get("DETEXPLAIN_HOME")
    return Path(home).expanduser() if home else user_cache_path("detexplain")


def fetch(model: str, files: Sequence[Download]) -> dict[str, Path]:
    """Return the verified path of each file by its name, downloading any that is missing.

    A file lies in the model's folder in our cache, or in the Hugging Face hub's own cache.
    """
    folder = cache_folder() / model
    paths = {file.file: folder / file.file for file in files}
    for file in files:
        path = paths[file.file]
        cause = None
        if path.exists():
            if sha256(path) != file.sha256:
                # The user may have put this file here, so it is never overwritten.
                raise InputError(
                    f"{path} is not the official file: it holds {path.stat().st_size:,} bytes "
                    f"({file.bytes:,} expected), and its checksum differs. Remove it to download "
                    "it again, or load it by its path."
                )
        elif address := _HUB_FILE.fullmatch(file.url):
            cached = _from_hub(file, *address.groups())
            if isinstance(cached, Path):
                paths[file.file] = cached
            else:
                cause = cached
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
    """Return the local path of a file from the Hugging Face hub, or None if it has no such file.

    The hub's own client fetches it, so its token, cache, retries and offline mode all apply.
    """
    import huggingface_hub
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

    try:
        return Path(huggingface_hub.hf_hub_download(repository, name, revision=revision))
    except LocalEntryNotFoundError:  # when offline, we can't tell whether the file exists
        raise
    except EntryNotFoundError:
        return None


def _from_hub(file: Download, repository: str, revision: str, name: str) -> Path | str:
    """Return the path of the hub's verified copy of a file, or the reason why there is none."""
    try:
        path = hub_file(repository, name, revision)
    except Exception as error:  # the client's and its transport's errors share no base class
        return f"the hub gave no copy ({first_line(error)})"
    if path is None:
        return "the hub has no such file"
    return path if sha256(path) == file.sha256 else f"the hub's copy, {path}, fails its checksum"


def save_url(url: str, path: Path, title: str, patience: float) -> None:
    """Download a URL to `path` with a progress bar, giving up after `patience` silent seconds."""
    import requests

    with requests.get(url, stream=True, timeout=(_CONNECT_SECONDS, patience)) as response:
        response.raise_for_status()
        total = int(response.headers.get("Content-Length", 0))
        with path.open("wb") as file, progress_bar(title, total, "bytes", True) as advance:
            for chunk in response.iter_content(1 << 18):
                advance(file.write(chunk))


def _download(file: Download, path: Path) -> str | None:
    """Download a file, and return None on success or else the reason for the failure.

    pooch moves the file to `path` only once its checksum matches.
    """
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
