"""Loading and saving a trained model's directory."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file
from torch import Tensor

from dptools.seq2seq.config import FORMAT, Seq2SeqConfig
from dptools.seq2seq.data.subwords import SubwordVocabularies
from dptools.seq2seq.model.seq2seq_model import Seq2SeqModel
from dptools.storage.stored_names import SEQ2SEQ_WEIGHTS

_WEIGHTS_FILE = "weights.safetensors"


@dataclass
class StoredModel:
    """The contents of a model directory."""

    config: Seq2SeqConfig
    vocabularies: SubwordVocabularies
    weights: dict[str, Tensor]
    # Update and epoch counts including pretraining, dev scores, and the learning curve.
    training_record: dict[str, Any]

    @classmethod
    def load(cls, directory: Path) -> "StoredModel":
        """Validate the manifest of `directory` and read the model onto the CPU."""
        metadata = FORMAT.open(directory)
        training_record = metadata.pop("record")
        return cls(
            Seq2SeqConfig(**metadata),
            SubwordVocabularies.load(directory),
            SEQ2SEQ_WEIGHTS.decode_keys(load_file(directory / _WEIGHTS_FILE)),
            training_record,
        )

    def save(self, directory: Path) -> None:
        """Write the model to `directory` atomically."""
        metadata = asdict(self.config) | {"record": self.training_record}
        with FORMAT.create(directory, metadata, self.config.seed) as staging_directory:
            self.vocabularies.save(staging_directory)
            save_file(SEQ2SEQ_WEIGHTS.encode_keys(self.weights), staging_directory / _WEIGHTS_FILE)

    def build_model(self) -> Seq2SeqModel:
        """Return a torch module with these weights, in evaluation mode."""
        model = Seq2SeqModel(self.config, self.vocabularies.sizes)
        model.load_state_dict(self.weights)
        return model
