"""On PYTHONPATH, this kills the job of each stage with SIGKILL, once at each of two moments.

The moments are amid its programs, and with its work done but not yet in place. KILLED names a
folder, which gets a file for each kill.
"""

import os
import signal
import sys

_JOB = next((w for w in sys.orig_argv[:4] if w.startswith("llama_assay.workflow.")), None)
_started = []


def _kill_once(moment):
    stage = sys.orig_argv[4].split("/")[2] if _JOB.endswith("job") else "tables"
    try:
        os.close(os.open(f"{os.environ['KILLED']}/{stage} {moment}", os.O_CREAT | os.O_EXCL))
    except FileExistsError:
        return
    os.kill(os.getpid(), signal.SIGKILL)


def _watch(event, args):
    if event == "os.rename" and ("/store/" in str(args[1]) or str(args[1]).endswith("report.md")):
        _kill_once("done")
    elif event == "subprocess.Popen":
        _started.append(args[0])
        if len(_started) == 4:
            _kill_once("amid")


if _JOB:
    sys.addaudithook(_watch)
