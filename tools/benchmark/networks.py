"""The networks that PyTorch builds. Weights are seeded noise, which runs as fast as trained ones."""

from functools import partial

import timm
import torch
import torchvision
import transformers
from torch import nn


class FirstOutput(nn.Module):
    """A wrapper that gives the first output of a network that returns a tuple or a dict."""

    def __init__(self, network: nn.Module):
        super().__init__()
        self.network = network

    def forward(self, x):
        outputs = self.network(x)
        return next(iter(outputs.values() if isinstance(outputs, dict) else outputs))


class MiniLM(nn.Module):
    def __init__(self):
        super().__init__()
        sizes = {"hidden_size": 384, "num_hidden_layers": 6, "num_attention_heads": 12, "intermediate_size": 1536}
        self.bert = transformers.BertModel(transformers.BertConfig(**sizes), add_pooling_layer=False)

    def forward(self, tokens, mask):
        x = self.bert.embeddings(tokens)
        bias = (1 - mask[:, None, None, :].to(x.dtype)) * -1e4
        return self.bert.encoder(x, attention_mask=bias).last_hidden_state


class Prompt(nn.Module):
    """A Llama of SmolLM2-135M's sizes reads a prompt, and gives the logits of the next token."""

    def __init__(self):
        super().__init__()
        sizes = {"hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 30, "vocab_size": 49152}
        config = transformers.LlamaConfig(**sizes, num_attention_heads=9, num_key_value_heads=3, use_cache=False)
        self.llama = transformers.LlamaForCausalLM(config)

    def forward(self, tokens):
        places = torch.arange(tokens.shape[1], device=tokens.device)
        bias = torch.where(places > places[:, None], -torch.inf, 0.0).to(self.llama.dtype)
        return self.llama(tokens, bias[None, None], places[None], logits_to_keep=1).logits


def _two_convolutions(inputs: int, outputs: int) -> nn.Module:
    layer = torchvision.ops.Conv2dNormActivation
    return nn.Sequential(layer(inputs, outputs), layer(outputs, outputs))


class UNet(nn.Module):
    """One level of a U-Net, which holds the levels below it."""

    def __init__(self, inputs: int, width: int, levels: int):
        super().__init__()
        inner = UNet(width, 2 * width, levels - 1) if levels > 1 else _two_convolutions(width, 2 * width)
        self.before = _two_convolutions(inputs, width)
        self.below = nn.Sequential(nn.MaxPool2d(2), inner, nn.ConvTranspose2d(2 * width, width, 2, stride=2))
        self.after = _two_convolutions(2 * width, width)

    def forward(self, x):
        x = self.before(x)
        return self.after(torch.cat([x, self.below(x)], 1))


class Upscaler(nn.Module):
    """EDSR's small form, which doubles a picture's size."""

    def __init__(self):
        super().__init__()
        convolution = partial(nn.Conv2d, kernel_size=3, padding=1)
        self.head = convolution(3, 64)
        self.blocks = nn.ModuleList(
            nn.Sequential(convolution(64, 64), nn.ReLU(), convolution(64, 64)) for _ in range(16)
        )
        self.tail = nn.Sequential(convolution(64, 256), nn.PixelShuffle(2), convolution(64, 3))

    def forward(self, x):
        x = first = self.head(x)
        for block in self.blocks:
            x = x + block(x)
        return self.tail(x + first)


def _whisper() -> nn.Module:
    sizes = {"d_model": 384, "encoder_layers": 4, "encoder_attention_heads": 6, "encoder_ffn_dim": 1536}
    return FirstOutput(transformers.WhisperModel(transformers.WhisperConfig(**sizes, decoder_layers=1)).encoder)


def _deeplab() -> nn.Module:
    network = torchvision.models.segmentation.deeplabv3_mobilenet_v3_large(weights_backbone=None, num_classes=2)
    return FirstOutput(network)


def _vocoder() -> nn.Module:
    config = transformers.SpeechT5HifiGanConfig(upsample_initial_channel=256, initializer_range=0.04)
    return transformers.SpeechT5HifiGan(config)


_BUILDERS = {
    "minilm": MiniLM,
    "prompt": Prompt,
    "unet": lambda: nn.Sequential(UNet(3, 32, levels=4), nn.Conv2d(32, 2, 1)),
    "upscaler": Upscaler,
    "whisper": _whisper,
    "deeplab": _deeplab,
    "vocoder": _vocoder,
    "segformer": lambda: FirstOutput(transformers.SegformerForSemanticSegmentation(transformers.SegformerConfig())),
    "lstm": lambda: FirstOutput(nn.LSTM(256, 256, num_layers=2, bidirectional=True)),
    "gru": lambda: FirstOutput(nn.GRU(128, 512, num_layers=2)),
}


def build(name: str) -> nn.Module:
    """Build one of the networks above, or else torchvision's or timm's network of that name."""
    torch.manual_seed(0)
    if name in _BUILDERS:
        return _BUILDERS[name]().eval()
    make = torchvision.models.get_model if name in torchvision.models.list_models() else timm.create_model
    return make(name).eval()


def calibrate(network: nn.Module, shape: tuple[int, ...]) -> None:
    """Give its batch norms the statistics of one batch, so that signals neither vanish nor explode."""
    norms = [module for module in network.modules() if isinstance(module, nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = 1.0
    if norms:
        with torch.no_grad():
            network.train()(torch.randn(2, *shape[1:]))
        network.eval()
