"""Training, reloading and inference of every model, with an explicit device and precision.

Each test also runs on the CPU, so that it is maintained on machines without a GPU. This file needs
no conftest.py, Make or installed command, and runs from source on Python 3.12.
"""

import random
from dataclasses import replace

import numpy as np
import pytest
import torch

from dptools.annotation.config import AnnotationConfig
from dptools.annotation.model import AnnotationModel
from dptools.arrays.ragged import Ragged, compute_offsets
from dptools.detection.adapt import adapt_detector
from dptools.detection.batch import DocumentBatch, build_input_corpus
from dptools.detection.config import AdaptationConfig, Architecture, build_detector_config
from dptools.detection.model import Detector
from dptools.detection.train import train_detector
from dptools.formats.tokens import TokenizedCorpus
from dptools.lm.config import LanguageModelConfig
from dptools.lm.estimate import estimate_model, read_training_text
from dptools.lm.store import load_lm, save_lm
from dptools.metrics.config import RankerConfig
from dptools.metrics.crc import Ranker
from dptools.metrics.crc_pairs import Candidate, ContrastivePair
from dptools.nn.autocast import run_recurrent_layer
from dptools.nn.config import DeviceConfig, DeviceType, Precision
from dptools.nn.device import DeviceContext, Workload
from dptools.nn.scan import run_bidirectional_scan
from dptools.seq2seq.config import BackboneType
from dptools.seq2seq.data.dataset import PreparedDataset
from dptools.seq2seq.data.prepare import prepare_dataset
from dptools.seq2seq.generator import Seq2SeqGenerator
from dptools.seq2seq.presets import Preset, build_preset_config
from dptools.seq2seq.stored_model import StoredModel
from dptools.seq2seq.training.trainer import Trainer
from dptools.seq2seq.training.validation import compute_dev_loss
from dptools.text.insertions import Insertions, convert_marks_to_words, insert_marks

pytestmark = pytest.mark.integration
requires_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
CPU_FP32 = DeviceConfig(DeviceType.CPU, Precision.FP32)
MARKED_LINES = ["<我> 饿 了", "喜欢 <它>", "天气 好", "他 来 了"]


@pytest.fixture(
    params=[
        "cpu-bf16",
        pytest.param("cuda-bf16", marks=requires_cuda),
        pytest.param("cuda-fp32", marks=requires_cuda),
    ]
)
def device_config(request):
    """Yield a DeviceConfig, and then check the device and dtypes of the layers that ran under it.

    Reference computations with CPU_FP32 may run in the same test.
    """
    device, precision = request.param.split("-")
    dtypes = set()

    def record_dtype(module, _inputs, output):
        if isinstance(module, torch.nn.Linear | torch.nn.RNNBase):
            tensor = output[0] if isinstance(output, tuple) else output
            if tensor.device.type == device:
                dtypes.add(tensor.dtype)

    with torch.nn.modules.module.register_module_forward_hook(record_dtype):
        yield DeviceConfig(DeviceType(device), Precision(precision))
    if precision == Precision.BF16:
        assert dtypes - {torch.float32} == {torch.bfloat16}
    else:
        assert dtypes == {torch.float32}


def get_tolerance(device_config):
    """Return the allowed deviation from CPU_FP32. In fp32, cuDNN's RNNs may use TF32."""
    return 0.1 if device_config.precision == Precision.BF16 else 0.01


@pytest.fixture(scope="module")
def marked_corpus():
    return TokenizedCorpus.from_lines(random.Random(1).choices(MARKED_LINES, k=200))


@pytest.fixture(scope="module")
def lm(marked_corpus, tmp_path_factory):
    directory = tmp_path_factory.mktemp("lm")
    text = read_training_text([convert_marks_to_words(marked_corpus).to_lines()])
    save_lm(estimate_model(text, 3), directory, LanguageModelConfig(3))
    return load_lm(directory)


@pytest.fixture(scope="module")
def encoder_path(tmp_path_factory):
    """Write a one-layer BERT with random weights, and return its path as a string."""
    transformers = pytest.importorskip("transformers")
    directory = tmp_path_factory.mktemp("encoder")
    characters = sorted(set("".join(MARKED_LINES)) - set("<> "))
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "he", "she", "left", *characters]
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    torch.manual_seed(1)
    config = transformers.BertConfig(vocab_size=len(words), num_hidden_layers=1, **sizes)
    transformers.BertModel(config).save_pretrained(directory)
    (directory / "vocab.txt").write_text("\n".join(words), encoding="utf-8")
    return str(directory)


@pytest.fixture(params=Architecture)
def detector_name(request):
    is_encoder = request.param == Architecture.ENCODER
    return request.getfixturevalue("encoder_path") if is_encoder else request.param


@requires_cuda
def test_scan_on_cuda_matches_cpu_kernel():
    torch.manual_seed(1)
    offsets = compute_offsets([1, 300, 2, 17, 64])
    inputs = [torch.rand(offsets[-1], 16, requires_grad=True) for _ in range(2)]
    expected = run_bidirectional_scan(*inputs, offsets)
    actual = run_bidirectional_scan(*(tensor.cuda() for tensor in inputs), offsets).cpu()
    torch.testing.assert_close(actual, expected)
    output_grads = torch.randn(actual.shape)
    torch.testing.assert_close(
        torch.autograd.grad(actual, inputs, output_grads),
        torch.autograd.grad(expected, inputs, output_grads),
    )


@requires_cuda
@pytest.mark.parametrize("layer_class", [torch.nn.RNN, torch.nn.GRU, torch.nn.LSTM])
def test_run_recurrent_layer_uses_fp32_under_cuda_autocast(layer_class):
    layer, inputs = layer_class(8, 8).cuda(), torch.randn(3, 2, 8).cuda().bfloat16()
    with torch.autocast("cuda", torch.bfloat16):
        assert run_recurrent_layer(layer, inputs)[0].dtype == torch.float32


def test_detector_trains_adapts_and_matches_cpu_after_reload(
    detector_name, device_config, marked_corpus, lm, tmp_path
):
    sizes = {"embedding_size": 16, "hidden_size": 16, "spans_per_batch": 2, "span_lines": 8}
    config = build_detector_config(
        detector_name, min_updates=20, max_epochs=1, learning_rate=0.02, **sizes
    )
    trained = train_detector(marked_corpus, marked_corpus, lm, config, device_config)
    assert trained.history[-1]["loss"] < trained.history[0]["loss"]
    adapted = adapt_detector(trained, marked_corpus, None, lm, AdaptationConfig(max_epochs=1))
    adapted.save(tmp_path / "model")
    corpus = build_input_corpus(convert_marks_to_words(marked_corpus))

    def compute_probabilities(device_config):
        detector = Detector.load(tmp_path / "model", device_config)
        assert detector.tagger.device.type == device_config.device
        inputs = detector.tagger.encode_words(corpus.words), DocumentBatch.from_lines(corpus.lines)
        return detector.tagger.compute_logits(*inputs, detector.device).softmax(1).cpu()

    actual, expected = map(compute_probabilities, (device_config, CPU_FP32))
    torch.testing.assert_close(actual, expected, atol=get_tolerance(device_config), rtol=0)


def test_position_model_restores_pronouns_after_reload(device_config, tmp_path):
    def build_aligned_corpus(lines):
        links = [[(line.split().index("我"), 0)] if "我" in line else [] for line in lines]
        values = np.array([link for row in links for link in row], np.int32).reshape(-1, 2)
        source, target = map(TokenizedCorpus.from_lines, (lines, ["I do"] * len(lines)))
        return source, target, Ragged(values, compute_offsets([len(row) for row in links]))

    train_corpus = build_aligned_corpus(["但是 我 走 了", "我 不 吃"] * 8)
    config = AnnotationConfig(embedding_size=16, hidden_size=16)
    AnnotationModel.train(*train_corpus, config, device_config).save(tmp_path / "model")
    test_corpus = build_aligned_corpus(["但是 走 了", "不 吃"])
    for inference_config in device_config, CPU_FP32:
        model = AnnotationModel.load(tmp_path / "model", inference_config)
        blocks = model.annotate(*test_corpus, load_lm=None)
        insertions = Insertions.concatenate([block.insertions for block in blocks])
        marked_lines = insert_marks(test_corpus[0], insertions).to_lines()
        assert marked_lines == ["但是 <我> 走 了", "<我> 不 吃"]


def test_ranker_trains_and_matches_cpu_after_reload(encoder_path, device_config, tmp_path):
    pair = ContrastivePair(Candidate((), ("she", "left")), 0, "he")
    ranker = Ranker(RankerConfig(encoder_path, epochs=30), device_config)
    ranker.fit([pair] * 4)
    ranker.save(tmp_path / "ranker", {})
    actual, expected = (
        Ranker.load(tmp_path / "ranker", config).score_candidates([pair.positive, pair.negative])
        for config in (device_config, CPU_FP32)
    )
    assert actual[0] > actual[1]
    assert actual == pytest.approx(expected, abs=get_tolerance(device_config))


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """Return documents of two lines, of which the second drops its subject."""
    directory = tmp_path_factory.mktemp("dataset")
    rows = [
        row
        for pronoun, translation in [("我", "I"), ("他", "he")] * 20
        for row in [
            (f"{pronoun}吃鱼", f"{translation} ate fish", f"{pronoun}吃鱼"),
            ("<zp>买茶", f"{translation} bought tea", f"<{pronoun}>买茶"),
            ("", "", ""),
        ]
    ]
    paths = [directory / name for name in ("source", "target", "labels")]
    for path, lines in zip(paths, zip(*rows, strict=True), strict=True):
        path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    names, config = list(map(str, paths)), build_preset_config(Preset.TINY)
    prepare_dataset(names, names[:2], None, Preset.TINY, config, directory / "data")
    return PreparedDataset(directory / "data")


@pytest.mark.parametrize("backbone", BackboneType)
def test_seq2seq_trains_and_matches_cpu_after_reload(backbone, device_config, dataset, tmp_path):
    config = replace(
        build_preset_config(Preset.TINY),
        backbone=backbone,
        variant="pro-words+labels+recall+adversarial",
        **{"d_model": 32, "ffn_size": 64, "encoder_layers": 1, "batch_tokens": 256, "updates": 20},
        learning_rate=0.03,
    )
    device = DeviceContext.select(device_config, Workload.SEQ2SEQ)
    Trainer(dataset, config, None, tmp_path / "model", device).train_model()
    stored = StoredModel.load(tmp_path / "model")
    expected_loss = compute_dev_loss(stored.build_model(), dataset, DeviceContext())
    history = stored.training_record["history"]
    assert history[-1]["dev_loss"] < history[0]["dev_loss"]
    tolerance = get_tolerance(device_config)
    assert stored.training_record["dev_loss"] == pytest.approx(expected_loss, abs=tolerance)
    batches = Seq2SeqGenerator(tmp_path / "model", device).generate([["我吃鱼", "<zp>买茶"]])
    assert sum(map(len, batches)) == 2
