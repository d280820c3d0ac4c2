"""Files that an arm names by their paths, outside the study."""

import os
import time

import pytest

from lab import shell


@pytest.mark.parametrize(
    ("script", "arm"),
    [
        ('cat "$FILE"', {"env": {"FILE": "HERE"}}),
        ('cat "${FILE#*:}"', {"env": {"FILE": "/absent.so:HERE"}}),
        ('cat "$1"', {"args": ["-md", "HERE"]}),
        ('cat "${0#*=}"', {"args": ["--lora=HERE"]}),
        ("cat 'HERE' | cat", {}),
        ('cat "$LD_LIBRARY_PATH"/lib*', {"env": {"LD_LIBRARY_PATH": "FOLDER"}}),
    ],
)
def test_a_file_named_by_an_absolute_path_is_in_the_key(lab, script, arm):
    file = lab.write("my files/libspeed.txt", "")
    lab.study(experiments={"e": shell(script, {"a": arm}, rounds=1)})
    study = (lab.folder / "study.yaml").read_text()
    lab.write("study.yaml", study.replace("HERE", str(file)).replace("FOLDER", str(file.parent)))
    for speed in ("120", "50"):
        file.write_text(f"speed={speed}")
        lab.run()
        assert lab.row("cells", metric="speed")["median"] == speed
    file.touch()
    assert lab.jobs_during(lab.run) == []


@pytest.mark.parametrize("there", [False, True])
def test_a_file_that_an_arm_writes_is_not_in_the_key_and_an_edit_to_it_is_a_doubt(lab, there):
    log = lab.write("arm.log", "") if there else lab.folder / "arm.log"
    lab.study(experiments={"e": shell('echo >> "$LOG"; echo speed=1', env={"LOG": str(log)})})
    for _ in range(1 + there):
        lab.run()
    assert lab.jobs_during(lab.run) == []
    os.utime(log, (time.time() + 2, time.time() + 2))
    assert f"{log} changed after it ran" in lab.run(code=3)


def test_an_outside_file_that_changes_amid_the_rounds_spoils_them(lab):
    file = lab.write("speed.txt", "speed=1")
    script = 'cat "$F"; echo >> "$F.n"; [ $(wc -l < "$F.n") != 5 ] || echo speed=2 > "$F"'
    lab.study(experiments={"e": shell(script, env={"F": str(file)})})
    assert "speed.txt changed while the study was running" in lab.run(code=4)


@pytest.mark.parametrize("folder", ["{study}", "absolute"])
def test_an_edit_in_a_folder_that_an_arm_names_leaves_the_stored_result_in_doubt(lab, folder):
    speed = lab.write("data/speed", "1")
    env = {"D": str(lab.folder) if folder == "absolute" else folder}
    experiment = shell('echo >> "$D/calls"; echo speed=$(cat "$D/data/speed")', env=env)
    lab.study(experiments={"e": experiment})
    lab.run()
    assert lab.jobs_during(lab.run) == []
    os.utime(speed, (time.time() + 2, time.time() + 2))
    assert f"{speed} changed after it ran" in lab.run(code=3)
    lab.study(experiments={"e": experiment | {"inputs": ["data"]}})
    lab.run()
