"""Tests of streaming inference with trained models."""

import itertools

import pytest

from dptools.seq2seq.generator import Seq2SeqGenerator

pytestmark = pytest.mark.integration


def flatten_batches(batches):
    return list(itertools.chain.from_iterable(batches))


def test_only_document_model_translates_dropped_subjects(
    generate_corpus, cpu_device, sentence_model_directory, document_model_directory
):
    source, target, gold_source = generate_corpus(40, 3)
    document_generator = Seq2SeqGenerator(document_model_directory, cpu_device)
    assert flatten_batches(document_generator.generate([source])) == target
    assert flatten_batches(document_generator.recover_pronouns([source])) == gold_source
    sentence_generator = Seq2SeqGenerator(sentence_model_directory, cpu_device)
    outputs = flatten_batches(sentence_generator.generate([source]))
    assert outputs[::3] == target[::3]
    assert sum(map(str.__eq__, outputs[1::3], target[1::3], strict=True)) < 20


def test_generate_is_batch_invariant(generate_corpus, cpu_device, document_model_directory):
    lines = [line for line in generate_corpus(15, 4)[0] if line]
    lines += ["", "", "我吃鱼。" * 50, "<zp>", "<她>洗瓜"]
    generator = Seq2SeqGenerator(document_model_directory, cpu_device)
    outputs = flatten_batches(generator.generate([lines]))
    assert outputs == flatten_batches(generator.generate([[line] for line in lines]))
    assert [bool(line) for line in outputs[-5:]] == [False, False, True, False, True]
    assert outputs[-1] == "she washed melon"
