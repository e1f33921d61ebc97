import random
from itertools import pairwise

import pytest

from dptools.datasets.importers.cue_pairing import (
    build_track,
    convert_monolingual_track,
    pair_tracks,
)
from dptools.errors import UserError
from dptools.formats.subtitles import Cue, SubtitleFile


def create_track(cues, format_="srt"):
    """Build a track from (start, end, text) triples, with times in seconds."""
    parsed = [
        Cue(round(1000 * start), round(1000 * end), text, index)
        for index, (start, end, text) in enumerate(cues)
    ]
    return build_track(SubtitleFile(format_, [], parsed), "film")


def pair_cues(source, target):
    table = pair_tracks([create_track(source), create_track(target)])
    return [tuple(row.cells) for row in table.rows], table.skipped_counts


def generate_times(generator, cue_count):
    end = 0
    for _ in range(cue_count):
        start = end + generator.choice([0, 0.1, 0.2, generator.expovariate(0.3)])
        end = start + generator.uniform(1, 3)
        yield start, end


@pytest.mark.parametrize("seed", range(20))
def test_pairing_has_no_wrong_pair_and_counts_every_cue(seed):
    generator = random.Random(seed)
    scale = generator.choice([1, 1, 1.001, 0.99, 25 / 23.976, 24 / 25])
    jitter, delay = generator.choice([0, 0.08]), generator.choice([0, 4, 150])
    jump_indices = generator.sample(range(250), generator.randrange(5))
    source, target = [], []
    for index, times in enumerate(generate_times(generator, 250)):
        if index in jump_indices:
            delay += generator.choice([0.9, 2, 3.5, 45])
        if generator.random() < 0.97:
            source.append((*times, f"第{index}句" if generator.random() < 0.98 else "<i></i>"))
        if generator.random() < 0.97:
            shifted = (time * scale + delay + generator.uniform(0, 2 * jitter) for time in times)
            target.append((*shifted, f"Line {index}"))
    source += source[:3]
    pairs, skipped_counts = pair_cues(source, target)
    assert all(chinese[1:-1] == english[5:] for chinese, english in pairs)
    assert 2 * len(pairs) + skipped_counts.total() == len(source) + len(target)
    assert len(pairs) > 190


@pytest.mark.parametrize("first_index", [0, 60, 120])
@pytest.mark.parametrize("swap_sides", [False, True])
def test_pairing_skips_scene_that_differs(first_index, swap_sides):
    times = list(generate_times(random.Random(1), 150))
    start, end = times[first_index][0], times[first_index + 29][1]
    edited = [(*span, index) for index, span in enumerate(times) if not start <= span[0] < end]
    edited += [
        (start + first, start + last, -1)
        for first, last in generate_times(random.Random(2), 60)
        if start + last < end
    ]
    sides = [edited, [(*span, index) for index, span in enumerate(times)]]
    source, target = sides[::-1] if swap_sides else sides
    pairs, skipped_counts = pair_cues(
        [(first, last, f"第{index}句") for first, last, index in source],
        [(first, last, f"Line {index}") for first, last, index in target],
    )
    assert all(chinese[1:-1] == english[5:] for chinese, english in pairs)
    assert len(pairs) > 100 and skipped_counts["cues with unverified timing"] >= 20


@pytest.mark.parametrize("delay", [0, 7])
def test_pairing_accepts_periodic_times(delay):
    pairs, _ = pair_cues(
        [(3 * index, 3 * index + 2, f"第{index}句") for index in range(50)],
        [(3 * index + delay, 3 * index + 2 + delay, f"Line {index}") for index in range(50)],
    )
    assert pairs == [(f"第{index}句", f"Line {index}") for index in range(50)]


def test_pairing_rejects_short_files_with_unverifiable_delay():
    spans = list(pairwise([1, 2.8, 5.3, 6.6, 9.5, 11]))
    with pytest.raises(UserError, match="one film"):
        pair_cues(
            [(start, end, "到了") for start, end in spans],
            [(start + 2, end + 2, "Here.") for start, end in spans],
        )


def test_pairing_ignores_simultaneous_on_screen_text():
    source = [(1, 3, "到了"), (1.1, 2.2, "{\\an8}车站"), (4, 6, "走吧")]
    pairs, skipped_counts = pair_cues(source, [(1, 3, "Here."), (4, 6, "Go.")])
    assert pairs == [("到了", "Here."), ("走吧", "Go.")]
    assert skipped_counts == {"cues without a counterpart": 1}


def test_pairing_skips_cues_with_identical_times():
    source = [(1, 3, "到了"), (4, 6, "走吧"), (4, 6, "等等"), (7, 8, "好")]
    target = [(1, 3, "Here."), (3.9, 5.5, "Wait."), (4.1, 6.1, "Go."), (7, 8, "OK.")]
    assert pair_cues(source, target)[0] == [("到了", "Here."), ("好", "OK.")]


def test_track_has_only_speech():
    text = "老李：后天去<ruby>上海<rt>shàng hǎi</rt></ruby>\n出差\n&lrm;Li: Off to\nShanghai."
    assert create_track([(1, 2, text)], "vtt").cues[0][3:] == ("后天去上海出差", "Off to Shanghai.")


@pytest.mark.parametrize("has_transitions", [True, False])
def test_rolling_captions_give_each_line_once(has_transitions):
    lines, cues = ["到了吗", "快了", "快了", "那就好"], []
    for index, (previous, line) in enumerate(pairwise([" ", *lines])):
        timed_line = f"{line[0]}<00:00:0{index}.500><c>{line[1:]}</c>"
        cues.append((index, index + 0.99, f"{previous}\n{timed_line}"))
        cues += [(index + 0.99, index + 1, line)] * has_transitions
    table = convert_monolingual_track(create_track(cues, "vtt"))
    assert [row.cells[0] for row in table.rows] == lines
    assert table.skipped_counts["repeated cues"] == len(cues) - len(lines)


def test_repeated_speech_is_kept_outside_rolling_captions():
    track = create_track([(1, 2, "快跑"), (2, 3, "快跑"), (3, 4, "快跑\n别回头")])
    assert [cue.source for cue in track.cues] == ["快跑", "快跑", "快跑别回头"]
