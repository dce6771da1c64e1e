"""Marks: the strings by which a parent's claim finds a child session."""

import re

PATH = "path:"
FOLDER = "folder:"
SESSION_ID = "id:"

_FROM_SESSION_NAME = re.compile(r".*/(\d{4}-\d\d-\d\dT[\d-]+Z_.*)", re.DOTALL)


def _portable(path: str) -> str:
    """Pi's file names are unique, so from one on a path holds wherever the home is mounted."""
    path = path.replace("\\", "/").rstrip("/")
    found = _FROM_SESSION_NAME.fullmatch(path)
    return found[1] if found else path


def of_path(path: str) -> str:
    return PATH + _portable(path) if path else ""


def of_folder(folder: str) -> str:
    return FOLDER + _portable(folder) if folder else ""


def of_id(session_id: str) -> str:
    return SESSION_ID + session_id
