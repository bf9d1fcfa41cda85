"""Replacing a small file, such as a manifest, so that even a power failure leaves one version."""

from undup.storage import paths as storage
from undup.storage.durability import sync_paths
from undup.storage.permissions import write_with_directory_mode


def replace_file_durably(directory: str, name: str, data: bytes) -> None:
    """The caller holds the lock that covers `directory`, which exists."""
    location = storage.join_path(directory, name)
    if storage.is_url(directory):
        storage.write_bytes(location, data)
        return
    temporary_name = storage.PARTIAL_PREFIX + name
    write_with_directory_mode(storage.join_path(directory, temporary_name), data)
    sync_paths(directory, [temporary_name])
    storage.move_path(storage.join_path(directory, temporary_name), location)
    sync_paths(directory)
