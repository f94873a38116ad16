"""Fetching a known model's files into the cache."""

import os
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from platformdirs import user_cache_path

from detexplain.adapters.cards import Download
from detexplain.core.errors import InputError
from detexplain.io.files import sha256
from detexplain.system.progress import progress_bar

_HUB = "https://huggingface.co"
_CONNECT_SECONDS = 4


class DownloadError(InputError):
    """A file is not in the cache, and its address gave no good copy."""


def cache_folder() -> Path:
    home = os.environ.get("DETEXPLAIN_HOME")
    return Path(home).expanduser() if home else user_cache_path("detexplain")


def fetch(model: str, files: Sequence[Download]) -> None:
    """Make sure that the model's folder in the cache has these files, with their checksums."""
    folder = cache_folder() / model
    for file in files:
        path = folder / file.file
        if not path.exists():
            if cause := _download(file, path):
                wanted = (
                    f"{f.url} as {folder / f.file}" for f in files if not (folder / f.file).exists()
                )
                raise DownloadError(
                    f"Can't download {model}: {cause}. Get it another way, and save "
                    f"{' and '.join(wanted)}"
                )
        elif sha256(path) != file.sha256:
            # It may have been put there by hand, so it is not ours to replace.
            raise InputError(
                f"{path} is not the official file: it holds {path.stat().st_size:,} bytes "
                f"({file.bytes:,} expected), and its checksum differs. Remove it to download it "
                "again, or load it by its path."
            )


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

    url, patience = file.url, 30.0
    if url.startswith(_HUB):  # the hub's own settings, for mirrors and slow proxies
        url = os.environ.get("HF_ENDPOINT", _HUB).rstrip("/") + url.removeprefix(_HUB)
        patience = max(patience, float(os.environ.get("HF_HUB_DOWNLOAD_TIMEOUT") or 0))
    host = urlsplit(url).netloc

    def transfer(url: str, partial: str, _: object) -> None:
        save_url(url, Path(partial), f"Downloading {file.file}", patience)

    pooch.get_logger().setLevel("WARNING")
    try:
        pooch.retrieve(url, f"sha256:{file.sha256}", path.name, path.parent, downloader=transfer)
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
