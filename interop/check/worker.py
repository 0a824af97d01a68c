"""Runs probes in another process, so that an abort or a hang is a finding."""

import contextlib
import gc
import os
import resource
import signal
import subprocess
import sys
import tempfile
import warnings
from multiprocessing.connection import Connection, Pipe
from typing import Any

from interop.check.libraries import Subject
from interop.check.verdicts import Outcome, Refusal, Verdict, Wrong, may_refuse
from interop.errors import ArgumentError

_LEAST_IMPORT_SECONDS = 300
_MAIN = "import sys; sys.path[:] = sys.argv[2:]; from interop.check.worker import serve; serve()"


class Worker:
    """A process that has imported the subject. After a crash it is of no more use."""

    def __init__(self, subject: Subject, timeout: float) -> None:
        self._timeout = timeout
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _MAIN, str(theirs.fileno()), *sys.path, os.getcwd()],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
            )
        try:
            loaded = self._ask(subject, max(timeout, _LEAST_IMPORT_SECONDS))
            if loaded.outcome != Outcome.SHARED:
                raise ArgumentError(
                    f"cannot load {subject.function} ({loaded.detail}); check its name, and that "
                    "it is installed or in the current folder"
                )
        except BaseException:
            self.close()
            raise

    def run(self, script: str, then_exit: bool) -> Verdict:
        verdict = self._ask(script, self._timeout)
        if then_exit and verdict.outcome != Outcome.CRASH:
            self._connection.close()
            return self._death(self._timeout, expected=0) or verdict
        return verdict

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._connection.close()
        self._log.close()

    def _ask(self, message: object, timeout: float) -> Verdict:
        self._logged = os.fstat(self._log.fileno()).st_size
        with contextlib.suppress(EOFError, OSError):
            self._connection.send(message)
            if not self._connection.poll(timeout):
                return Verdict(Outcome.CRASH, f"no answer in {timeout:g} s")
            verdict: Verdict = self._connection.recv()
            return verdict
        return self._death(timeout) or Verdict(Outcome.CRASH)

    def _death(self, timeout: float, expected: int | None = None) -> Verdict | None:
        try:
            status = self._process.wait(timeout)
        except subprocess.TimeoutExpired:
            return Verdict(Outcome.CRASH, f"no exit in {timeout:g} s")
        if status == expected:
            return None
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        self._log.seek(self._logged)
        said = " ".join(self._log.read().decode(errors="replace").split())
        return Verdict(Outcome.CRASH, f"{cause}: {said}" if said else str(cause))


def _load(subject: Subject) -> Verdict:
    names: dict[str, Any] = {}
    with may_refuse():
        exec(subject.imports, names)
        if not callable(eval(subject.function, names)):
            raise TypeError("it is not callable")
    gc.freeze()  # or each collection would walk the whole library
    return Verdict(Outcome.SHARED)


def _probe(script: str) -> Verdict:
    names: dict[str, Any] = {}
    exec(script, names)
    verdict: Verdict = names["verdict"]
    return verdict


def serve() -> None:
    """The worker's side: a subject to load, then scripts, until the connection closes."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    warnings.simplefilter("ignore")
    with Connection(int(sys.argv[1])) as connection:
        os.set_inheritable(connection.fileno(), False)
        while True:
            try:
                message = connection.recv()
            except EOFError:
                return
            try:
                connection.send(_load(message) if isinstance(message, Subject) else _probe(message))
            except Refusal as refusal:
                connection.send(Verdict(Outcome.REFUSED, str(refusal)))
            except Wrong as wrong:
                connection.send(Verdict(Outcome.WRONG, str(wrong)))
