"""Making the names of a run's files unique. References are not written, so they are renamed."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from undup.corpus.discovery.files import File, iterate_parents
from undup.errors import InputError


def resolve_name_collisions(
    files: list[File], companions: list[File], reference_positions: Mapping[str, int]
) -> list[File]:
    """Return `files` with unique names. Raises `InputError` if two inputs collide.

    `reference_positions` has, by URL, the position of each reference among the arguments.
    """
    if _find_collision([file for file in files if file.is_reference]):
        files = _rename_references(files, lambda file: f"reference-{reference_positions[file.url]}")
    if _find_collision(files + companions):
        files = _rename_references(files, lambda _: "reference")
        if collision := _find_collision(files + companions):
            owner, file = collision
            raise InputError(
                f"{owner.url} and {file.url} would collide in the output as {owner.name}. "
                "Give the inputs different names, as in NAME=INPUT."
            )
    return files


def _rename_references(files: list[File], get_directory: Callable[[File], str]) -> list[File]:
    return [
        replace(file, name=f"{get_directory(file)}/{file.name}") if file.is_reference else file
        for file in files
    ]


def _find_collision(files: list[File]) -> tuple[File, File] | None:
    """Return a file whose name is another's name or parent directory, and that other file."""
    owners: dict[str, File] = {}
    for file in files:
        if (owner := owners.setdefault(file.name, file)) is not file:
            return owner, file
    for file in {file.name.rpartition("/")[0]: file for file in files}.values():
        for directory in iterate_parents(file.name):
            if directory in owners:
                return owners[directory], file
    return None
