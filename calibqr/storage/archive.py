"""The saved file: a zip of `format.json`, `fit.json` and numbered `.npy` arrays."""

import json
import math
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from calibqr.errors import CalibqrError
from calibqr.files import PathLike, as_path, destination, replacing
from calibqr.storage import codec, tree
from calibqr.storage.migrations import FORMAT_VERSION, migrate
from calibqr.storage.migrations.early_scores import with_signs
from calibqr.version import VERSION

MOST_BYTES, MOST_JSON_BYTES = 64 * 2**30, 2**30
_MOST_COMPRESSION = 100
_Result = TypeVar("_Result")


def _check_size(total: int, text: int, what: str) -> None:
    if total > MOST_BYTES or text > MOST_JSON_BYTES:
        raise CalibqrError(
            f"{what} is too large: {total:,} bytes, {text:,} of them JSON, where the limits are "
            f"{MOST_BYTES:,} and {MOST_JSON_BYTES:,}. Save the fit without rows=True."
        )


def save(path: PathLike, content: Any) -> Path:
    """Write records to one file."""
    target = destination(path)
    arrays: list[np.ndarray] = []
    text = json.dumps(codec.encode(content, arrays), allow_nan=False, separators=(",", ":"))
    _check_size(len(text) + sum(array.nbytes for array in arrays), len(text), "The fit")
    with replacing(target) as stream, zipfile.ZipFile(stream, "w") as archive:
        header = json.dumps({"format": "calibqr", "version": FORMAT_VERSION, "calibqr": VERSION})
        archive.writestr(zipfile.ZipInfo("format.json"), header)
        archive.writestr(zipfile.ZipInfo("fit.json"), text)
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    return target


def _read_array(archive: zipfile.ZipFile, number: int) -> np.ndarray:
    name = f"{number}.npy"
    with archive.open(name) as member:
        np.lib.format.read_magic(member)
        shape, _, kind = np.lib.format.read_array_header_1_0(member)
        # Check before allocating. With an exact size, reading reaches the end and zip's CRC check.
        size = member.tell() + math.prod(shape) * kind.itemsize
        if kind.kind not in codec.ARRAY_KINDS or size != archive.getinfo(name).file_size:
            raise ValueError(f"{name} is not the plain array that it claims to be")
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)


def _read(archive: zipfile.ZipFile, source: Path, device: str | None) -> Any:
    sizes = {member.filename: member.file_size for member in archive.infolist()}
    is_ours = 0 < sizes.get("format.json", 0) < 1000
    header = json.loads(archive.read("format.json")) if is_ours else {}
    if header.get("format") != "calibqr":
        raise _foreign(source)
    if header["version"] > FORMAT_VERSION:
        raise CalibqrError(
            f"'{source}' has the newer format {header['version']}, from calibqr "
            f"{header.get('calibqr', 'of a later date')}. This is calibqr {VERSION}, which reads "
            f"formats up to {FORMAT_VERSION}. Upgrade calibqr."
        )
    _check_size(sum(sizes.values()), sizes["fit.json"], f"'{source}'")
    if sum(sizes.values()) > _MOST_COMPRESSION * source.stat().st_size:
        raise ValueError("it claims far more bytes than it has")
    content = codec.parse(json.loads(archive.read("fit.json")), partial(_read_array, archive))
    migrate(content, header["version"])
    for fields in tree.records(content):
        if device and "device" in fields:
            fields["device"] = device
        if device and "device" in fields.get("arguments", ()):
            fields["arguments"]["device"] = device
    state, *others = tree.build(content)
    return with_signs(state), *others


def _foreign(source: Path) -> CalibqrError:
    return CalibqrError(
        f"'{source}' is not a calibqr file. load() reads what Fit.save() wrote; for a pickle that "
        "you trust, use pickle.load."
    )


def load(path: PathLike, restore: Callable[..., _Result], device: str | None = None) -> _Result:
    """Return `restore(*content)`, or say that the file is cut short, foreign, newer or damaged."""
    source = as_path(path)
    if not source.is_file():
        raise CalibqrError(f"There is no file '{source}'.")
    if not zipfile.is_zipfile(source):
        with source.open("rb") as stream:
            start = stream.read(41)
        # The name of a zip's first member starts at byte 30.
        if b"PK\x03\x04".startswith(start[:4]) and b"format.json".startswith(start[30:]):
            raise CalibqrError(f"'{source}' is cut short. Copy or save it again.")
        raise _foreign(source)
    try:
        with zipfile.ZipFile(source) as archive:
            return restore(*_read(archive, source, device))
    except (CalibqrError, MemoryError, ImportError):
        raise
    except Exception as error:  # A damaged file can fail anywhere in rebuilding.
        raise CalibqrError(f"'{source}' is damaged ({error}). Copy or save it again.") from error
