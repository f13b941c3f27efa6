import json

import pytest

from fedwear.papers import Effort, reproduce


class Stop(BaseException):
    pass


@pytest.mark.slow
def test_an_interrupted_experiment_goes_on_and_gives_every_table(tmp_path):
    trained = []

    def note(activity, done, total):
        if activity == "Models":
            trained.append([done, 0])
            if len(trained) == 4:
                raise Stop
        elif trained:
            trained[-1][1] += 1

    with pytest.raises(Stop):
        reproduce("federated", out=tmp_path, effort=Effort(epochs=1), progress=note)
    assert all(steps for _, steps in trained[:3])
    lines = reproduce("federated", out=tmp_path, effort=Effort(epochs=1), progress=note)
    assert not any(steps for _, steps in trained[4:7])

    tables = json.loads((tmp_path / "results.json").read_text(encoding="utf-8"))["tables"]
    assert list(tables) == ["sensor", "image", "air cuts"]
    methods = {column["method"] for column in tables["sensor"]["columns"]}
    assert methods >= {"centralized", "federated", "local:A", "last-reading", "default"}
    assert any("simulated" in line for line in lines)
    assert "17.9" in (tmp_path / "report.html").read_text(encoding="utf-8")
