"""The discriminator for adversarial training: equations 9 to 12 of Tan et al. 2021."""

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional

_KERNEL_SIZE = 4


class FeatureExtractor(nn.Module):
    """A convolution with mean pooling: equations 9 and 10.

    Each sentence is zero-padded on the right, so one shorter than the kernel also has features.
    """

    def __init__(self, d_model: int) -> None:
        super().__init__()
        self.convolution = nn.Linear(_KERNEL_SIZE * d_model, d_model)

    def forward(self, embeddings: Tensor, segment_ids: Tensor, lengths: Tensor) -> Tensor:
        """Map concatenated `embeddings` (tokens, d_model) to float32 (sentences, d_model).

        `segment_ids` is int64 (tokens,), and `lengths` is int64 (sentences,).
        """
        token_count = len(embeddings)
        embeddings = functional.pad(embeddings, (0, 0, 0, _KERNEL_SIZE))
        padded_ids = functional.pad(segment_ids, (0, _KERNEL_SIZE), value=-1)
        shifted = [
            embeddings[shift : shift + token_count]
            * (padded_ids[shift : shift + token_count] == segment_ids).unsqueeze(1)
            for shift in range(_KERNEL_SIZE)
        ]
        features = functional.leaky_relu(self.convolution(torch.cat(shifted, dim=1))).float()
        sums = features.new_zeros(len(lengths), features.shape[1])
        return sums.index_add(0, segment_ids, features) / lengths.unsqueeze(1)


class Discriminator(nn.Module):
    """Classifies sentences as references or model outputs."""

    def __init__(self, d_model: int) -> None:
        super().__init__()
        self.output_extractor = FeatureExtractor(d_model)
        self.reference_extractor = FeatureExtractor(d_model)
        self.scorer = nn.Sequential(
            nn.Linear(d_model, d_model // 2), nn.LeakyReLU(), nn.Linear(d_model // 2, 1)
        )

    def forward(
        self, outputs: Tensor, references: Tensor, segment_ids: Tensor, lengths: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the generator loss and the discriminator loss, each summed over the sentences.

        `outputs` and `references` are (tokens, d_model). The generator loss has gradients only for
        `outputs` and `output_extractor`, and the discriminator loss only for the other modules.
        """
        fake_features = self.output_extractor(outputs, segment_ids, lengths)
        real_features = self.reference_extractor(references.detach(), segment_ids, lengths)
        frozen_weights = {name: weight.detach() for name, weight in self.scorer.named_parameters()}
        # Equation 11.
        fake_logits = functional_call(self.scorer, frozen_weights, fake_features).float()
        generator_loss = -functional.logsigmoid(fake_logits).sum()
        # Equation 12.
        signed_logits = torch.cat(
            [self.scorer(real_features), -self.scorer(fake_features.detach())]
        ).float()
        return generator_loss, -functional.logsigmoid(signed_logits).sum()
