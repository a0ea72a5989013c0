"""Keeps text that is too long to show, where the model can fetch it."""

import hashlib
from contextlib import suppress
from pathlib import Path

from .._disk import SCRATCH_FOLDER
from .._secrets import mask_secrets
from .._threads import in_thread
from ._context import current_workspace, is_called_by_code

PAGE_BYTES = 14_000
"""The most that a tool shows at once."""


def scratch_folder(workspace: Path | None = None) -> Path:
    folder = (workspace or current_workspace()) / SCRATCH_FOLDER
    if folder.is_symlink():  # sandboxed code could aim our writes at the host with one
        folder.unlink()
    if not folder.is_dir():
        folder.mkdir(exist_ok=True)
        with suppress(FileExistsError), (folder / ".gitignore").open("xb") as file:  # never through a link
            file.write(b"*\n")
    return folder


async def save_in_scratch(name: str, data: bytes) -> str:
    """Returns the file's path in the workspace. It is never written through a link."""
    import aiofiles.os

    path = await in_thread(scratch_folder) / name
    with suppress(FileNotFoundError):
        await aiofiles.os.unlink(path)
    with suppress(FileExistsError):
        async with aiofiles.open(path, "xb") as file:
            await file.write(data)
    return f"{SCRATCH_FOLDER}/{name}"


async def keep(text: str) -> str:
    """Saves the text and returns its path in the workspace. The same text gets the same name."""
    data = mask_secrets(text).encode(errors="replace")
    return await save_in_scratch(f"output-{hashlib.sha256(data).hexdigest()[:12]}.txt", data)


async def shortened(text: str, limit: int = PAGE_BYTES, shown: int | None = None) -> str:
    """The text; or, over `limit` bytes, `shown` bytes of its head and tail with a note of where all of it is."""
    data = text.encode(errors="replace")
    if len(data) <= limit or is_called_by_code():
        return text
    try:
        where = f"The whole text is saved as {await keep(text)}: search it, or read it in parts."
    except OSError as error:
        where = f"It could not be saved ({error.strerror}): ask for less at a time."
    data = mask_secrets(text).encode(errors="replace")  # a cut could leave part of a secret, which no mask knows
    half = min(shown or limit, limit, len(data)) // 2
    head, tail = data[:half].decode(errors="ignore"), data[len(data) - half :].decode(errors="ignore")
    return f"{head}\n[... {len(data) - 2 * half:,} bytes left out. {where} ...]\n{tail}"
