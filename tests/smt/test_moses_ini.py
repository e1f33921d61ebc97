"""Tests of reading and writing moses.ini."""

import pytest

from dptools.errors import UserError
from dptools.smt.moses_ini import format_config, read_config


def test_format_config_round_trips(toy_system):
    config = read_config(toy_system.write_ini(2))
    (toy_system.directory / "round-trip.ini").write_text(
        format_config(config, toy_system.directory)
    )
    assert read_config(toy_system.directory / "round-trip.ini") == config


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Distortion\n", "OpSequenceModel path=x\n", "line 13: OpSequenceModel"),
        ("wbe-msd", "hier-mslr", "hier-mslr"),
        ("input-factor=0", "input-factor=1", "input-factor=1"),
        ("LM0= 0.5", "LM0= nan", "LM0"),
        ("LM0= 0.5", "LM0= 0.5 1", "LM0 needs 1"),
        (" path=lm.arpa", "", "LM0 requires a path"),
        ("Distortion\n", "Distortion path=x\n", "Distortion0 takes no path"),
        ("path=phrases", "path=phrases table-limit=-1", "table-limit=-1"),
        ("[feature]", "[monotone-at-punctuation]\n[feature]", "monotone-at-punctuation"),
        ("0 T 0", "0 T 0\n0 G 0", "mapping"),
    ],
)
def test_read_config_names_unsupported_setting(toy_system, write, old, new, message):
    with pytest.raises(UserError, match=message):
        read_config(write("moses.ini", toy_system.write_ini().read_text().replace(old, new)))
