"""Writes the models, with torch, torchvision and transformers before 4.50. Detectors have seeded weights."""

import shutil
from pathlib import Path

import torch
import torchvision
from huggingface_hub import hf_hub_download
from torch import nn
from torchvision.models import detection


def minilm(path: Path) -> None:
    shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)


def whisper_decoder(path: Path) -> None:
    from transformers import WhisperModel

    class Decoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.decoder = WhisperModel.from_pretrained("openai/whisper-tiny", attn_implementation="eager").decoder

        def forward(self, tokens, audio):
            return self.decoder(tokens, encoder_hidden_states=audio, use_cache=False).last_hidden_state

    axes = {"tokens": {0: "batch", 1: "length"}, "audio": {0: "batch", 1: "frames"}}
    _export(Decoder(), (torch.ones(2, 5, dtype=torch.int64), torch.randn(2, 9, 384)), path, axes)


def distilgpt2(path: Path, name: str = "distilbert/distilgpt2") -> None:
    from transformers import AutoModelForCausalLM, DynamicCache

    class Decoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.model = AutoModelForCausalLM.from_pretrained(name, attn_implementation="eager", torch_dtype="float32")

        def forward(self, tokens, mask, *past):
            cache = tuple(zip(past[::2], past[1::2]))
            cache = DynamicCache.from_legacy_cache(cache) if self.model._supports_cache_class else cache
            result = self.model(tokens, attention_mask=mask, past_key_values=cache, use_cache=True)
            return result.logits[:, -1], *(tensor for pair in result.past_key_values for tensor in pair)

    decoder = Decoder()
    config = decoder.model.config
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    count = 2 * config.num_hidden_layers
    past = [torch.randn(2, heads, 3, config.hidden_size // config.num_attention_heads) for _ in range(count)]
    axes = {"tokens": {0: "batch", 1: "new"}, "mask": {0: "batch", 1: "total"}}
    axes |= {f"past{i}": {0: "batch", 2: "past"} for i in range(count)}
    inputs = (torch.ones(2, 4, dtype=torch.int64), torch.ones(2, 7, dtype=torch.int64), *past)
    _export(decoder, inputs, path, axes, ["logits", *(f"present{i}" for i in range(count))])


def text_detector(path: Path) -> None:
    """Export a detector like PP-OCR's: a MobileNetV3, a feature pyramid, and two transposed convolutions."""

    class Detector(nn.Module):
        def __init__(self):
            super().__init__()
            features = torchvision.models.mobilenet_v3_small().features
            self.stages = nn.ModuleList([features[:2], features[2:4], features[4:9], features[9:12]])
            self.laterals = nn.ModuleList(nn.Conv2d(channels, 32, 1) for channels in (16, 24, 48, 96))
            self.smoothers = nn.ModuleList(nn.Conv2d(32, 8, 3, padding=1) for _ in range(4))
            upwards = nn.ConvTranspose2d(8, 8, 2, 2), nn.BatchNorm2d(8), nn.ReLU(), nn.ConvTranspose2d(8, 1, 2, 2)
            self.head = nn.Sequential(nn.Conv2d(32, 8, 3, padding=1), nn.ReLU(), *upwards, nn.Sigmoid())

        def forward(self, x):
            levels = []
            for stage, lateral in zip(self.stages, self.laterals):
                x = stage(x)
                levels.append(lateral(x))
            for i in (2, 1, 0):
                levels[i] = levels[i] + nn.functional.interpolate(levels[i + 1], scale_factor=2)
            smooth = [smoother(level) for smoother, level in zip(self.smoothers, levels)]
            maps = [nn.functional.interpolate(level, scale_factor=2**i) for i, level in enumerate(smooth)]
            return self.head(torch.cat(maps, 1))

    network = Detector()
    _calibrate(network, torch.rand(4, 3, 64, 64))
    _export(network, (torch.rand(2, 3, 64, 96),), path, {"image": {0: "batch", 2: "height", 3: "width"}})


def yolo(path: Path) -> None:
    """Export a detector that finds boxes and classes on a grid, and then applies a threshold and NMS by class."""

    class Detector(nn.Module):
        def __init__(self):
            super().__init__()
            pairs = [(3, 16), (16, 32), (32, 32)]
            layers = [(nn.Conv2d(i, o, 3, 2, 1), nn.BatchNorm2d(o), nn.SiLU()) for i, o in pairs]
            self.body = nn.Sequential(*(layer for three in layers for layer in three), nn.Conv2d(32, 9, 1))

        def forward(self, image):
            raw = (4 * self.body(image)[0]).sigmoid()
            rows, columns = torch.meshgrid(torch.arange(raw.shape[1]), torch.arange(raw.shape[2]), indexing="ij")
            centres = 8 * (2 * raw[:2] - 0.5 + torch.stack([columns, rows]))
            sizes = 24 * (2 * raw[2:4]) ** 2
            boxes = torch.cat([centres - sizes / 2, centres + sizes / 2]).flatten(1).T
            scores, classes = (raw[4] * raw[5:]).flatten(1).max(0)
            likely = scores > 0.4
            boxes, scores, classes = boxes[likely], scores[likely], classes[likely]
            kept = torchvision.ops.nms(boxes + 4096 * classes[:, None], scores, 0.45)[:100]
            return boxes[kept], scores[kept], classes[kept]

    network = Detector()
    _calibrate(network.body, torch.rand(4, 3, 64, 64))
    _export(network, (torch.rand(1, 3, 64, 96),), path, {"image": {2: "height", 3: "width"}})


def ssdlite(path: Path) -> None:
    network = detection.ssdlite320_mobilenet_v3_large(weights_backbone=None, num_classes=4, detections_per_img=50)
    _export_detector(network, path)


def retinanet(path: Path) -> None:
    network = detection.retinanet_resnet50_fpn(**_SMALL, detections_per_img=50)
    for name, parameter in network.head.classification_head.named_parameters():
        if name.endswith("weight"):  # as they start, every score is within a rounding error of the next
            nn.init.normal_(parameter, std=0.03)
    _export_detector(network, path)


def faster_rcnn(path: Path) -> None:
    _export_detector(detection.fasterrcnn_mobilenet_v3_large_320_fpn(**_SMALL, rpn_post_nms_top_n_test=40), path)


def mask_rcnn(path: Path) -> None:
    network = detection.maskrcnn_resnet50_fpn(**_SMALL, rpn_post_nms_top_n_test=20, box_detections_per_img=6)
    _export_detector(network, path)


_SMALL = {"weights_backbone": None, "num_classes": 3, "min_size": 128, "max_size": 192}


def _calibrate(network: nn.Module, pictures: torch.Tensor) -> None:
    """Give the batch norms the pictures' statistics. With a fresh network's, all scores come out alike."""
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        network.train()(pictures)


def _export_detector(network: nn.Module, path: Path) -> None:
    with torch.no_grad():
        for name, parameter in network.named_parameters():
            if name.endswith("bn3.weight"):  # or else a deep network of noise magnifies every rounding error
                parameter *= 0.2
    pictures = network.eval().transform(list(torch.rand(4, 3, 120, 150)))[0].tensors
    _calibrate(network.backbone, pictures)
    _export(network, ([torch.rand(3, 120, 150)],), path, {"image": {1: "height", 2: "width"}})


def _export(network: nn.Module, inputs: tuple, path: Path, axes: dict, outputs: list[str] | None = None) -> None:
    names = {"input_names": list(axes), "output_names": outputs}
    torch.onnx.export(network.eval(), inputs, str(path), opset_version=17, dynamo=False, dynamic_axes=axes, **names)
