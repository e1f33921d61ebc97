"""A system small enough to search by brute force, stored in Moses's file formats."""

import itertools
import math
import random

import pytest

from dptools.lm.arpa_writer import write_arpa
from dptools.lm.estimate import estimate_model, read_training_text

INI_TEMPLATE = """[input-factors]
0
[mapping]
0 T 0
[distortion-limit]
{limit}
[feature]
UnknownWordPenalty
WordPenalty
PhrasePenalty
PhraseDictionaryMemory name=TranslationModel0 num-features=4 path=phrases input-factor=0
LexicalReordering name=R num-features=6 type=wbe-msd-bidirectional-fe-allff path=reordering
Distortion
KENLM name=LM0 factor=0 path=lm.arpa order=3
InputFeature name=InputFeature0 num-features=2 num-input-features=2 real-word-count=0
[weight]
UnknownWordPenalty0= 1
WordPenalty0= -0.7
PhrasePenalty0= 0.1
TranslationModel0= 0.2 0.1 0.3 0.15
R= 0.1 0.2 0.3 0.15 0.25 0.05
Distortion0= 0.05
LM0= 0.5
InputFeature0= 0.4 0.3
"""


class ReferenceTrigramModel:
    """ARPA backoff scoring in plain Python, independent of the decoder's language model code."""

    def __init__(self, arpa_path):
        lines = arpa_path.read_text(encoding="utf-8").splitlines()
        rows = [line.split("\t") for line in lines if "\t" in line]
        self.log_probabilities = {tuple(row[1].split()): float(row[0]) for row in rows}
        self.log_backoffs = {tuple(row[1].split()): float(row[2]) for row in rows if row[2:]}

    def score_ngram(self, ngram):
        if ngram in self.log_probabilities:
            return self.log_probabilities[ngram]
        return self.log_backoffs.get(ngram[:-1], 0) + self.score_ngram(ngram[1:])

    def score_sentence(self, sentence):
        """Return the log10 probability of the words and </s>, given <s>."""
        words = [
            word if (word,) in self.log_probabilities else "<unk>"
            for word in ("<s>", *sentence.split(), "</s>")
        ]
        return sum(self.score_ngram(tuple(words[:end][-3:])) for end in range(2, len(words) + 1))


class ToySystem:
    """Random tables and a trigram model, with a brute-force reference decoder."""

    def __init__(self, directory):
        rng = random.Random(1)

        def sample_sentence(max_length):
            return " ".join(rng.choices("uvwxyz", k=rng.randint(1, max_length)))

        self.directory = directory
        # Each phrase pair has 4 translation scores, then 6 orientation scores.
        self.table = {
            (source, sample_sentence(2)): [round(rng.uniform(0.05, 1), 3) for _ in range(10)]
            for source in ["a", "b", "c", "a b", "b c", "c a b", "我", "我 a", "b 我"]
            for _ in range(2)
        }
        for name, columns in (("phrases", slice(4)), ("reordering", slice(4, 10))):
            lines = [
                f"{source} ||| {target} ||| {' '.join(map(str, scores[columns]))}\n"
                for (source, target), scores in self.table.items()
            ]
            (directory / name).write_text("".join(lines), encoding="utf-8")
        with (directory / "lm.arpa").open("wb") as stream:
            write_arpa(
                estimate_model(read_training_text([[sample_sentence(6) for _ in range(60)]]), 3),
                stream,
            )
        self.lm = ReferenceTrigramModel(directory / "lm.arpa")

    def write_ini(self, distortion_limit=6):
        """Write the system's moses.ini, and return its path."""
        path = self.directory / f"moses{distortion_limit}.ini"
        path.write_text(INI_TEMPLATE.format(limit=distortion_limit))
        return path

    def enumerate_derivations(self, words, limit, covered=frozenset(), previous_end=0):
        """Yield each list of (start, end, source, target) within the distortion `limit`."""
        if len(covered) == len(words):
            yield []
            return
        gap = min(set(range(len(words))) - covered)
        for start, end in itertools.combinations(range(len(words) + 1), 2):
            is_within_limit = abs(start - previous_end) <= limit and (
                start == gap or end - gap <= limit
            )
            if is_within_limit and covered.isdisjoint(range(start, end)):
                for source, target in self.table:
                    if source == " ".join(words[start:end]):
                        new_covered = covered | set(range(start, end))
                        for suffix in self.enumerate_derivations(words, limit, new_covered, end):
                            yield [(start, end, source, target), *suffix]

    def score_derivation(self, derivation):
        """Return a derivation's translation, and its score under the weights of INI_TEMPLATE."""
        text = " ".join(step[3] for step in derivation)
        total = 0.5 * self.lm.score_sentence(text) * math.log(10) + 0.7 * len(text.split())
        previous_start, previous_end, previous_scores = -1, 0, None
        for start, end, source, target in derivation:
            log_scores = [math.log(score) for score in self.table[source, target]]
            orientation = 0 if start == previous_end else 1 if end == previous_start else 2
            total += 0.1 + sum(
                weight * score
                for weight, score in zip((0.2, 0.1, 0.3, 0.15), log_scores, strict=False)
            )
            total += (0.1, 0.2, 0.3)[orientation] * log_scores[4 + orientation] - 0.05 * abs(
                start - previous_end
            )
            total += (
                (0.15, 0.25, 0.05)[orientation] * previous_scores[7 + orientation]
                if previous_scores
                else 0
            )
            previous_start, previous_end, previous_scores = start, end, log_scores
        return text, total

    def rank_translations(self, line, distortion_limit=6):
        """Return every distinct translation with its best score, best first."""
        best_scores = {}
        for text, score in map(
            self.score_derivation, self.enumerate_derivations(line.split(), distortion_limit)
        ):
            best_scores[text] = max(best_scores.get(text, -math.inf), score)
        return sorted(best_scores.items(), key=lambda item: -item[1])


@pytest.fixture(scope="session")
def toy_system(tmp_path_factory):
    return ToySystem(tmp_path_factory.mktemp("toy"))
