"""Inference in a partly rebuilt work directory."""

import re

import pytest

import dptools
from dptools.errors import UserError
from dptools.workspace.consistency import require_current_models
from dptools.workspace.layout import Workspace

SOURCE, TRANSLATION = ["吃饭了吗？"], ["Have you eaten?"]


@pytest.mark.parametrize(
    ("method", "arguments", "goal"),
    [
        ("restore", [SOURCE], "detect"),
        ("translate", [SOURCE, "none"], "translate"),
        ("annotate", [SOURCE, TRANSLATION], "align annotate prepare"),
    ],
)
def test_model_of_earlier_corpus_is_refused(work_copy, method, arguments, goal):
    (work_copy / "settings/CORPUS").write_text("\n")
    with pytest.raises(UserError, match=re.escape(f"run: make {goal} WORK={work_copy}")):
        getattr(dptools.load(work_copy), method)(*arguments)


def test_unaffected_system_works_while_detector_is_stale(work_copy):
    (work_copy / "settings/DETECTOR").write_text("elman\n")
    model = dptools.load(work_copy)
    assert model.translate(SOURCE, "none")[0]
    with pytest.raises(UserError, match="translate/generated is out of date"):
        model.translate(SOURCE)


def test_system_is_refused_with_replaced_language_model(work_copy):
    workspace = Workspace(work_copy)
    (work_copy / "lm/en").rename(work_copy / "lm/previous")
    (work_copy / "lm/inserted").copy(work_copy / "lm/en")
    require_current_models(workspace, workspace.detector_directory)
    with pytest.raises(UserError, match="translate/baseline is out of date"):
        require_current_models(workspace, workspace.get_system_directory("baseline"))


def test_rebuild_command_names_model_that_stage_omits(work_copy):
    (work_copy / "settings/DETECTOR").write_text("elman\n")
    (work_copy / "settings/DETECT_COMMAND").write_text("cat\n")
    with pytest.raises(UserError, match=re.escape(f"make {work_copy}/detect/model/manifest.json")):
        require_current_models(Workspace(work_copy), work_copy / "detect/model")
