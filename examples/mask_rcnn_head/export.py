"""Writes the folder that mask_rcnn_head reads, from the toy model and a generated scene: export.py FOLDER."""

import sys
from pathlib import Path

import numpy as np
import torch


@torch.no_grad()
def export(net: torch.nn.Module, images: list[torch.Tensor], folder: Path) -> None:
    """`net` is any torchvision Mask R-CNN with the first version's heads. The images have one size."""
    batch, _ = net.transform(images)
    pyramid = net.backbone(batch.tensors)
    proposals, _ = net.rpn(batch, pyramid)
    arrays = {f"p{level + 2}": pyramid[str(level)] for level in range(4)} | net.roi_heads.state_dict()
    arrays["proposals"] = torch.cat(proposals)
    arrays["images"] = torch.cat([torch.full((len(boxes),), image) for image, boxes in enumerate(proposals)])
    arrays["image_size"] = torch.tensor(batch.image_sizes[0])
    folder.mkdir(parents=True, exist_ok=True)
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array.numpy())


if __name__ == "__main__":
    sys.path.append(str(Path(__file__).resolve().parents[1] / "shapes"))
    import toy

    export(toy.trained(), [toy.scene(200, 260, 6)[0]], Path(sys.argv[1]))
