"""The tagger class of each architecture.

To add a detector, write a module with a Tagger subclass, add an Architecture member and its preset
in detection/config.py, and register the class here.
"""

from dptools.detection.config import Architecture
from dptools.detection.taggers.base import Tagger
from dptools.detection.taggers.elman import ElmanTagger
from dptools.detection.taggers.encoder import EncoderTagger
from dptools.detection.taggers.gated import GatedTagger
from dptools.detection.taggers.lstm import LstmTagger
from dptools.detection.taggers.position import PositionTagger

TAGGER_CLASSES: dict[Architecture, type[Tagger]] = {
    Architecture.GATED: GatedTagger,
    Architecture.CONTEXT: LstmTagger,
    Architecture.ELMAN: ElmanTagger,
    Architecture.POSITION: PositionTagger,
    Architecture.ENCODER: EncoderTagger,
}
