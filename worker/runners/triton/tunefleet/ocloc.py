"""Stands between Intel's Triton and ocloc, the slow half of a compile for an Intel card."""

import contextlib
import fcntl
import hashlib
import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

KEPT_BUILDS = 256


def _value_of(command: list[str], flag: str) -> int:
    return command.index(flag) + 1


class Ocloc:
    """`folder` keeps recent builds for all processes of a host. `toolchain` joins their keys."""

    def __init__(self, folder: Path, toolchain: str) -> None:
        self._folder = folder
        self._toolchain = toolchain
        self._run = subprocess.run

    @contextlib.contextmanager
    def standing_in(self, device_id: int) -> Iterator[None]:
        """Every version of the backend comes through `subprocess.run`, in its own way."""

        def run(command: Any, *arguments: Any, **options: Any) -> Any:
            if not isinstance(command, list) or command[:2] != ["ocloc", "compile"]:
                return self._run(command, *arguments, **options)
            aimed = [str(word) for word in command]
            # Triton names a family, and `bmg` means the G21 chip; a B70 is a G31.
            aimed[_value_of(aimed, "-device")] = hex(device_id)
            return _finish(aimed, *self._build(aimed), options)

        with mock.patch.object(subprocess, "run", run):
            yield

    def _build(self, command: list[str]) -> tuple[int, bytes]:
        """Configs that give the same SPIR-V wait for one build, and share it."""
        source, output = (command[_value_of(command, flag)] for flag in ("-file", "-o"))
        words = " ".join(word.strip() for word in command if word not in (source, output))
        key = hashlib.sha256(f"{self._toolchain} {words} ".encode() + Path(source).read_bytes())
        kept = self._folder / f"{key.hexdigest()}.bin"
        self._folder.mkdir(parents=True, exist_ok=True)
        with kept.with_suffix(".log").open("a+b") as log:
            fcntl.flock(log, fcntl.LOCK_EX)
            with contextlib.suppress(FileNotFoundError):
                shutil.copyfile(kept, output)
                log.seek(0)
                return 0, log.read()
            done = self._run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
            if done.returncode == 0:
                log.truncate(0)
                log.write(done.stdout)
                os.replace(shutil.copyfile(output, kept.with_suffix(".new")), kept)
        self._trim()
        return done.returncode, done.stdout

    def _trim(self) -> None:
        # Another process may be trimming too.
        with contextlib.suppress(FileNotFoundError):
            for log in sorted(self._folder.glob("*.log"), key=os.path.getmtime)[:-KEPT_BUILDS]:
                log.with_suffix(".bin").unlink(missing_ok=True)
                log.unlink()


def _finish(command: list[str], status: int, printed: bytes, options: dict[str, Any]) -> Any:
    """Hands the output over as the caller asked. Triton reads it to learn of spills."""
    if hasattr(options.get("stdout"), "fileno"):
        os.write(options["stdout"].fileno(), printed)
    as_text = options.get("text") or options.get("universal_newlines")
    output = printed.decode(errors="replace") if as_text else printed
    done = subprocess.CompletedProcess(command, status, output, output[:0])
    if options.get("check"):
        done.check_returncode()
    return done
