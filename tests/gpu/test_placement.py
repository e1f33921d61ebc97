"""Tensor placement, with torch's meta device as a substitute for a GPU."""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from dptools.annotation.config import AnnotationConfig
from dptools.annotation.features import AlignedCorpus
from dptools.annotation.matching import find_mentions
from dptools.annotation.position_model import PositionModel
from dptools.arrays.ragged import Ragged, compute_offsets
from dptools.detection.batch import DocumentBatch, build_input_corpus
from dptools.detection.config import BUILT_IN_ARCHITECTURES, build_detector_config
from dptools.detection.taggers.registry import TAGGER_CLASSES
from dptools.formats.tokens import TokenizedCorpus
from dptools.metrics.config import RankerConfig
from dptools.metrics.crc import RankerHead
from dptools.metrics.crc_encoder import EncodedCandidate
from dptools.nn.device import DeviceContext
from dptools.nn.vocabulary import append_eos

META = DeviceContext(torch.device("meta"))


class SingleDeviceMode(TorchDispatchMode):
    """Rejects an operation on tensors of several devices, as CUDA does. Scalars are exempt."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        assert len({tensor.device for tensor in tensors if tensor.dim()}) <= 1, function
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("architecture", BUILT_IN_ARCHITECTURES)
def test_tagger_computes_on_its_device(architecture):
    corpus = build_input_corpus(TokenizedCorpus.from_lines(["他 来 了", "", "走 了"]))
    tagger = TAGGER_CLASSES[architecture].from_corpus(corpus, build_detector_config(architecture))
    tagger.to(META.device)
    inputs = tagger.encode_words(corpus.words), DocumentBatch.from_lines(corpus.lines)
    with SingleDeviceMode():
        logits = tagger.merge_logits(tagger.compute_logits(*inputs, META), 0.5)
    assert logits.is_meta and len(logits) == len(corpus.lines.values)


def test_position_model_computes_on_its_device():
    source, target = TokenizedCorpus.from_lines(["不 吃"]), TokenizedCorpus.from_lines(["I eat"])
    links = Ragged(np.array([[1, 1]], np.int32), compute_offsets([1]))
    corpus = AlignedCorpus(append_eos(source.lines), target.lines, links)
    model = PositionModel(10, 10, AnnotationConfig(), META)
    with SingleDeviceMode():
        output = model(corpus, find_mentions(source, target, links), np.zeros(1, np.int64))
    assert output.position_log_probs.is_meta and output.pronoun_log_probs.is_meta


def test_ranker_head_computes_on_its_device():
    head = RankerHead(8, RankerConfig()).to(META.device)
    candidate = EncodedCandidate(torch.zeros(3, 8).half(), torch.tensor([False, True, False]))
    with SingleDeviceMode():
        assert head([candidate]).is_meta
