"""What OUT names, and what is written in it about where its frames came from."""

import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Self

from evreel.core import VERSION
from evreel.core.errors import EvreelError


class Kind(Enum):
    MP4 = ".mp4"
    AEDAT4 = ".aedat4"
    PNGS = ""
    PNG = ".png"
    JPEG = ".jpg"


STILLS = Kind.PNG, Kind.JPEG

NAME = "{name}"

_MADE_BY = "Made by evreel"


@dataclass(frozen=True)
class Output:
    path: Path
    kind: Kind

    @classmethod
    def named(cls, name: str | Path) -> Self:
        """Tell the kind from the name. One that ends in a slash, or has no extension, is a folder of PNGs."""
        path = expanded(name)
        if str(name).endswith(("/", os.sep)):
            return cls(path, Kind.PNGS)
        for kind in Kind:
            if str(name) not in ("", "-") and path.suffix.lower().replace(".jpeg", ".jpg") == kind.value:
                return cls(path, kind)
        raise EvreelError(
            f"Cannot write {str(name)!r}. Name an .mp4, a folder for PNGs (ending in /) or, "
            "for `export`, an .aedat4 of the originals or a .png or .jpg of one instant."
        )

    def spare_others(self) -> None:
        """Refuse to replace a file that evreel did not write, and so cannot make again."""
        if self.kind is Kind.PNGS or not self.path.is_file() or not self.path.stat().st_size:
            return
        from evreel.formats.authorship import aedat4_writers, comment_in  # slow to import

        is_aedat4 = self.kind is Kind.AEDAT4
        if not ("evreel" in aedat4_writers(self.path) if is_aedat4 else _MADE_BY in comment_in(self.path)):
            raise EvreelError(
                f"{self.path} is a file from elsewhere, and would be lost. Choose another name, or remove it."
            )


def outputs_for(out: str, names: Collection[str]) -> list[str]:
    """Return what to write for each name: `out` with it in place of {name}, or else an MP4 in that folder.

    One recording alone is written to `out` itself.
    """
    if NAME in out or len(names) == 1:
        return [out.replace(NAME, name) for name in names]
    if Output.named(out).kind is not Kind.PNGS:
        raise EvreelError(
            f"{len(names)} recordings cannot all be written to {out}. Name a folder, or a pattern such as "
            f"'videos/{NAME}.mp4' or 'frames/{NAME}/'."
        )
    return [str(Path(out, f"{name}.mp4")) for name in names]


def expanded(name: str | Path) -> Path:
    """Expand `~` to the home folder. Unlike `Path.expanduser`, it takes `~draft.mp4` for a plain name."""
    return Path(os.path.expanduser(name))  # noqa: PTH111


def provenance(engines: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Return tags which say that the frames are reconstructed, and by which engines and weights."""
    names = ", ".join(sorted({f"{name} ({weights})" if weights else name for name, weights in engines}))
    comment = f"Reconstructed from events, not photographed. {_MADE_BY} {VERSION} with {names}."
    return {"comment": comment, "engine": names}


def spare_inputs(out: str | Path, *inputs: str | Path | None) -> None:
    """Raise EvreelError if `out` is one of the files to be read."""
    path, files = expanded(out), [expanded(name) for name in inputs if name]
    if path.is_file() and any(file.exists() and file.samefile(path) for file in files):
        raise EvreelError(f"{out} is also an input, and would be overwritten.", "Choose another name.")
