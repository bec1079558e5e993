"""Listing the images under a folder, through links."""

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

_MOST_DEPTH = 50
LINKED_TWICE = "linked a second time"


@dataclass(eq=False)
class Folder:
    """A folder with images at some depth. `links` counts the links on the way to it."""

    path: Path
    real_path: Path
    links: int = 0
    images: list[Path] = field(default_factory=list)
    subfolders: list["Folder"] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.path.name

    def walk(self) -> Iterator["Folder"]:
        yield self
        for subfolder in self.subfolders:
            yield from subfolder.walk()

    def all_images(self) -> list[Path]:
        return [image for folder in self.walk() for image in folder.images]


def list_images(root: Path, suffixes: Collection[str]) -> tuple[Folder, dict[Path, str]]:
    """The files with these suffixes, and every other entry with the reason to skip it."""
    skipped: dict[Path, str] = {}
    # A link behind another link is followed only once, or the paths could grow exponentially.
    followed: set[Path] = set()

    def fill(folder: Folder, parents: list[Path]) -> None:
        if len(parents) > _MOST_DEPTH:
            raise ValueError(f"{folder.path} is over {_MOST_DEPTH} folders deep; move it up")
        with os.scandir(folder.path) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        if not entries:
            skipped[folder.path] = "empty folder"
        for entry in entries:
            path = folder.path / entry.name
            if entry.name.startswith(".") or entry.name == "__MACOSX":
                skipped[path] = "hidden"
            elif entry.is_symlink() and not os.path.exists(path):
                skipped[path] = "broken link"
            elif entry.is_dir():
                enter(path, folder, [*parents, folder.real_path])
            elif entry.is_file() and path.suffix.lower() in suffixes:
                folder.images.append(path)
            else:
                skipped[path] = "not an image format"

    def enter(path: Path, parent: Folder, parents: list[Path]) -> None:
        folder = Folder(path, path.resolve(), parent.links)
        if path.is_symlink():
            link = parent.real_path / path.name
            is_cycle = any(above.is_relative_to(folder.real_path) for above in parents)
            if is_cycle or (parent.links and link in followed):
                skipped[path] = LINKED_TWICE
                return
            if parent.links:
                followed.add(link)
            folder.links += 1
        try:
            fill(folder, parents)
        except PermissionError:
            skipped[path] = "no permission"
        if folder.images or folder.subfolders:
            parent.subfolders.append(folder)

    fill(top := Folder(root, root.resolve()), [])
    return top, skipped
