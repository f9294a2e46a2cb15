"""A pretrained timm network as an embedding."""

from contextlib import suppress
from pathlib import Path

import timm
import torch
from huggingface_hub import hf_hub_download
from torch.fx.experimental.optimization import fuse

from idestream_core.arrays import Singles
from idestream_core.errors import UserError
from idestream_core.models.classification.features.pictures.decoding import Pixels

FILES = ["config.json", "model.safetensors"]  # never the pickled form of the weights


class Network:
    def __init__(self, name: str) -> None:
        folder = network_folder(name)
        try:
            model = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0)
        except Exception as error:  # timm, torch and safetensors each have their own kinds
            raise UserError(f"{name} is not a timm network: {_one_line(error)}") from error
        config = timm.data.resolve_model_data_config(model)
        self.side: int = config["input_size"][-1]
        self.crop: float = min(config["crop_pct"], 1.0)
        self._mean, self._spread = (255 * torch.tensor(config[key]) for key in ("mean", "std"))
        model.eval()
        with suppress(Exception):  # folding batch norms in saves a tenth, but not every network can be traced
            model = fuse(model)
        self._model = model.to(memory_format=torch.channels_last)

    def __call__(self, pictures: Pixels) -> Singles:
        with torch.inference_mode():
            standard = (torch.from_numpy(pictures) - self._mean) / self._spread
            embeddings: Singles = self._model(standard.permute(0, 3, 1, 2)).numpy()
        return embeddings


def network_folder(name: str) -> Path:
    """A folder as it is; else the Hugging Face repository of that name, downloaded once."""
    folder = Path(name).expanduser()
    if not folder.is_dir():
        try:
            [folder] = {Path(hf_hub_download(name, file)).parent for file in FILES}
        except Exception as error:  # the hub's own, and those of its HTTP client
            raise UserError(
                f"images.network: {name} is no folder, and Hugging Face did not give it: {_one_line(error)}"
            ) from error
    if lacking := [file for file in FILES if not (folder / file).is_file()]:
        raise UserError(f"images.network: {name} has no {' and no '.join(lacking)}")
    return folder


def _one_line(error: Exception) -> str:
    return str(error).partition("\n")[0] or type(error).__name__
