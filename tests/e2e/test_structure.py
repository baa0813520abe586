"""Folders depend one way, and the program needs no GPU library to start."""

import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SOURCE = ROOT / "src"

# Each may include only itself and those after it.
FOLDERS = [
    "cli",
    "doctor",
    "server",
    "hub",
    "convert",
    "chat",
    "engine",
    "text",
    "plan",
    "model",
    "backend",
    "format",
    "ranks",
    "base",
]
ENGINE_HEADER = Path("engine/engine.h")
BEHIND_THE_ENGINE = {"engine", "plan", "model", "backend"}


def folder_of(path):
    return path.parts[0]


def includes(path):
    """The project's files that `path` includes. All paths are relative to src/."""
    text = (SOURCE / path).read_text()
    for name in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', text, re.MULTILINE):
        for candidate in (SOURCE / path.parent / name, SOURCE / name):
            if candidate.is_file():
                yield candidate.resolve().relative_to(SOURCE)
                break


def all_includes():
    files = [p for p in SOURCE.rglob("*") if p.suffix in {".c", ".h", ".inc", ".comp", ".glsl"}]
    paths = sorted(file.relative_to(SOURCE) for file in files)
    pairs = [(path, included) for path in paths for included in includes(path)]
    assert pairs
    return pairs


def test_every_folder_has_its_place():
    assert {path.name for path in SOURCE.iterdir() if path.is_dir()} <= set(FOLDERS)


def test_folders_include_only_downwards():
    upwards = [
        f"{path} includes {included}"
        for path, included in all_includes()
        if FOLDERS.index(folder_of(included)) < FOLDERS.index(folder_of(path))
    ]
    assert upwards == []


def test_cli_and_server_see_the_engine_through_one_header():
    leaks = [
        f"{path} includes {included}"
        for path, included in all_includes()
        if folder_of(path) in {"cli", "server"} or path == ENGINE_HEADER
        if folder_of(included) in BEHIND_THE_ENGINE and included != ENGINE_HEADER
    ]
    assert leaks == []


def test_program_links_to_no_gpu_library():
    program = Path(os.environ.get("KEEL_BUILD", ROOT / "build"), "keel")
    listing = subprocess.check_output(["ldd", program], text=True)
    libraries = [line.split()[0] for line in listing.splitlines()]
    assert "libc.so.6" in libraries
    gpu = re.compile(r"lib(cuda|cublas|nv|amd|hip|hsa|roc|drm|vulkan|OpenCL)")
    assert [library for library in libraries if gpu.match(library)] == []
