"""Learning the coat behind the review, in a process of its own that gives way to all others."""

import json
import logging
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from wildmatch.errors import InputError
from wildmatch.messages import Step, log, watcher
from wildmatch.study.study import Study

# Per round. With a limit of minutes instead, a busy computer would leave the net half trained.
STEPS = 200, 400


def learn_apart(study: Study) -> dict[str, Any]:
    """Its steps and notes become this thread's. It ends with this call, or with this process."""
    command = [sys.executable, "-P", "-m", __name__, study.folder.absolute(), *map(str, STEPS)]
    tell = watcher.get()
    with _started_gently(command) as process:
        try:
            for said in map(json.loads, process.stdout or ()):
                if "error" in said:
                    raise InputError(said["error"])
                if "note" in said:
                    log.log(said["level"], said["note"])
                elif tell:
                    tell(Step(**said))
            process.wait()
        finally:
            process.kill()
    if process.returncode:
        raise InputError("Learning the coat was cut off. The terminal may say why.")
    study.updated_guesses()
    return study.last_learning()


def _started_gently(command: list[Any]) -> "subprocess.Popen[bytes]":
    """At a low priority, and out of the reach of Ctrl-C."""
    if sys.platform == "win32":
        flags = subprocess.BELOW_NORMAL_PRIORITY_CLASS | subprocess.CREATE_NEW_PROCESS_GROUP
        return subprocess.Popen(command, stdout=subprocess.PIPE, creationflags=flags)
    process = subprocess.Popen(command, stdout=subprocess.PIPE, process_group=0)
    os.setpriority(os.PRIO_PROCESS, process.pid, min(os.nice(0) + 10, 19))
    return process


def _say(**what: Any) -> None:
    try:
        print(json.dumps(what), flush=True)
    except OSError:  # The app has ended. A checkpoint lets its next start go on from here.
        os._exit(1)


class _Relay(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _say(level=record.levelno, note=record.getMessage())


def _main(folder: Path, steps: list[int]) -> None:
    log.addHandler(_Relay())
    log.setLevel(logging.INFO)
    watcher.set(lambda step: _say(**step._asdict()))
    try:
        Study(folder).learn(steps=steps)
    except (InputError, OSError) as error:
        _say(error=str(error))


if __name__ == "__main__":
    _main(Path(sys.argv[1]), list(map(int, sys.argv[2:])))
