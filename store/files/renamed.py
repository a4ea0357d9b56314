"""The record of cameras' former names, under which their devices may still send."""

from dataclasses import dataclass
from pathlib import Path

from evreel.store.files.durable import read_list
from evreel.store.files.folder import Folder


@dataclass(frozen=True, slots=True)
class FormerName:
    """A camera's `old` name and its present one. Until the rename `is_done`, files may still bear the old."""

    old: str
    new: str
    is_done: bool = True


def former_names(folder: Folder) -> list[FormerName]:
    """List the renames. Raises EvreelError if their file is damaged."""
    return read_list(folder.renamed, FormerName)


def present_names(folder: Folder) -> dict[str, str]:
    """Return the present name of each camera that was renamed, by its former ones."""
    return {each.old: each.new for each in former_names(folder)}


def owner_of(folder: Folder, path: Path, claimed: str) -> str:
    """Return the name of the camera in whose folder a file lies, though the file may bear a former one."""
    directory = folder.cameras / path.relative_to(folder.cameras).parts[0]
    if folder.camera(claimed) == directory:
        return claimed
    names = [directory.name, *present_names(folder).values()]
    return next((name for name in names if folder.camera(name) == directory), claimed)
