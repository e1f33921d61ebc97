"""--device and --precision in the commands, the Python API and Make."""

import sys

import pytest
from click.testing import CliRunner

import dptools
from dptools.cli.main import dptools as main_command
from dptools.errors import UserError
from dptools.nn.config import DeviceConfig, DeviceType, Precision

TORCH_COMMANDS = [
    *("placer", "annotate", "restore", "translate", "summarize", "answer"),
    *("detect train", "detect adapt", "detect run", "neural train", "neural run"),
    *("eval crc", "eval crc-train", "eval crc-accuracy", "eval apt", "eval azpt"),
]
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


@pytest.mark.parametrize("name", TORCH_COMMANDS)
def test_torch_command_has_device_options(name):
    help_text = CliRunner().invoke(main_command, [*name.split(), "--help"]).output
    assert "--device [auto|cpu|cuda]" in help_text
    assert "--precision [auto|bf16|fp32]" in help_text


@pytest.mark.parametrize(
    "template",
    [
        "restore --model {work} {source}",
        "translate --model {work} {source}",
        "annotate --model {work} {source} {target}",
        "eval azpt {source} {target} --reference {target} --model {work}",
        "eval crc-train {target} {hypothesis} -o {output}",
        "placer {source} {target} {links} -o {output}",
        "detect train {source} --dev {source} -o {output}",
        "detect adapt {work}/detect/model {source} -o {output}",
        "detect run {work}/detect/model {source}",
        "neural run {output} {source}",
    ],
)
def test_options_reach_device_selection_and_override_environment(
    template, sample_work, write, tmp_path, monkeypatch
):
    def raise_config(config, _workload):
        raise UserError(config)

    monkeypatch.setattr("dptools.nn.device.DeviceContext.select", raise_config)
    paths = {
        "work": sample_work,
        "source": write("source", "我 不 吃\n"),
        "target": write("target", "I do not eat\n"),
        "hypothesis": write("hypothesis", "you do not eat\n"),
        "links": write("links", "0-0\n"),
        "output": tmp_path / "output",
    }
    arguments = [argument.format(**paths) for argument in template.split()]
    environment = {"DPTOOLS_DEVICE": "cpu", "DPTOOLS_PRECISION": "bf16"}
    result = CliRunner().invoke(main_command, [*arguments, "--device", "cuda"], env=environment)
    assert result.exception.args == (DeviceConfig(DeviceType.CUDA, Precision.BF16),)


def test_translation_without_restoration_does_not_import_torch(run, sample_work):
    script = (
        "import sys, dptools\n"
        "dptools.load(sys.argv[1], device='cuda').translate('来吗', pronouns='none')\n"
        "print('torch' in sys.modules)"
    )
    assert run(sys.executable, "-c", script, sample_work).stdout == "False\n"


def test_load_validates_and_applies_device_and_precision(sample_work, monkeypatch):
    with pytest.raises(UserError, match="device='gpu' is not one of auto, cpu, cuda"):
        dptools.load(sample_work, device="gpu")
    with pytest.raises(UserError, match="precision='fp16' is not one of auto, bf16, fp32"):
        dptools.load(sample_work, precision="fp16")
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    with pytest.raises(UserError, match="finds no CUDA device"):
        dptools.load(sample_work, device="cuda").restore("来吗")


@pytest.mark.parametrize("assignment", ["DEVICE=gpu", "PRECISION=fp16"])
def test_make_rejects_unknown_value(assignment, make, tmp_path):
    result = make("prepare", f"WORK={tmp_path / 'work'}", assignment, fails=True)
    assert f"{assignment} is unknown" in result.stderr


def test_make_passes_device_to_commands_without_storing_it(make, work_copy):
    arguments = "annotate", f"WORK={work_copy}", "SEED=2", "DEVICE=cuda"
    assert "finds no CUDA device" in make(*arguments, env=NO_GPU, fails=True).stderr
    assert not (work_copy / "settings/DEVICE").exists()
