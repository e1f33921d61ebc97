"""A synthetic corpus in which each dropped subject is the previous line's, and models of it."""

import random
from dataclasses import replace

import pytest
import torch

from dptools.nn.device import DeviceContext
from dptools.seq2seq.data.dataset import PreparedDataset
from dptools.seq2seq.data.prepare import prepare_dataset
from dptools.seq2seq.presets import Preset, build_preset_config
from dptools.seq2seq.stored_model import StoredModel
from dptools.seq2seq.training.trainer import Trainer

PRONOUNS = {"我": "I", "你": "you", "他": "he", "她": "she"}
VERBS = {"吃": "ate", "买": "bought", "卖": "sold", "洗": "washed"}
NOUNS = {"鱼": "fish", "米": "rice", "茶": "tea", "瓜": "melon"}


@pytest.fixture(scope="session")
def generate_corpus():
    """Return a function that gives the source with placeholders, the target and the gold source."""

    def generate_corpus(document_count, seed):
        rng, rows = random.Random(seed), []
        for _ in range(document_count):
            pronoun = rng.choice(list(PRONOUNS))
            for subject, gold_subject in ((pronoun, pronoun), ("<zp>", f"<{pronoun}>")):
                verb, noun = rng.choice(list(VERBS)), rng.choice(list(NOUNS))
                target = f"{PRONOUNS[pronoun]} {VERBS[verb]} {NOUNS[noun]}"
                rows.append((subject + verb + noun, target, gold_subject + verb + noun))
            rows.append(("", "", ""))
        return [list(column) for column in zip(*rows, strict=True)]

    return generate_corpus


@pytest.fixture(scope="session", autouse=True)
def _single_torch_thread():
    """Use one thread: these models are too small to gain from intra-op parallelism."""
    original_count = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(original_count)


@pytest.fixture(scope="session")
def build_config():
    """Return a function that applies overrides to a minimal configuration."""

    def build_config(**overrides):
        defaults = {"d_model": 32, "ffn_size": 64, "encoder_layers": 1, "batch_tokens": 256}
        return replace(build_preset_config(Preset.TINY), **defaults | {"dropout": 0.0} | overrides)

    return build_config


@pytest.fixture(scope="session")
def dataset_directory(generate_corpus, tmp_path_factory):
    directory, paths = tmp_path_factory.mktemp("synthetic"), []
    for index, lines in enumerate(generate_corpus(400, 1) + generate_corpus(20, 2)):
        paths.append(directory / str(index))
        paths[-1].write_text("\n".join(lines) + "\n", encoding="utf-8")
    paths, config = list(map(str, paths)), build_preset_config(Preset.TINY)
    prepare_dataset(paths[:3], paths[3:5], None, Preset.TINY, config, directory / "data")
    return directory / "data"


@pytest.fixture(scope="session")
def dataset(dataset_directory):
    return PreparedDataset(dataset_directory)


@pytest.fixture(scope="session")
def cpu_device():
    return DeviceContext()


@pytest.fixture(scope="session")
def train_model(dataset, cpu_device, tmp_path_factory):
    """Return a function that trains on `dataset` and gives the model directory."""

    def train_model(
        config, init_directory=None, output_directory=None, accumulation_steps=1, device=cpu_device
    ):
        output_directory = output_directory or tmp_path_factory.mktemp("neural") / "model"
        init_from = init_directory and StoredModel.load(init_directory)
        trainer = Trainer(dataset, config, init_from, output_directory, device, accumulation_steps)
        trainer.train_model()
        return output_directory

    return train_model


@pytest.fixture(scope="session")
def sentence_model_directory(train_model, build_config):
    return train_model(build_config(updates=80, learning_rate=0.03))


@pytest.fixture(scope="session")
def document_model_directory(train_model, build_config, sentence_model_directory):
    config = build_config(updates=120, learning_rate=0.03, variant="pro-words+labels")
    return train_model(config, sentence_model_directory)
