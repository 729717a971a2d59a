"""Trains the toy Mask R-CNN and writes shapes.pt and scene.jpg. The README says how to convert them."""

import torch
import toy
from torchvision.io import write_jpeg

STEPS = 2500
BATCH = 4


def train(device: str) -> torch.nn.Module:
    net = toy.untrained(with_norms=True).to(device).train()
    optimiser = torch.optim.AdamW(net.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, total_steps=STEPS, pct_start=0.1)
    for step in range(STEPS):
        height, width = [(192, 192), (192, 256), (256, 192), (180, 300)][step % 4]
        scenes = [toy.scene(height, width, int(torch.randint(8, ()))) for _ in range(BATCH)]
        targets = [{name: value.to(device) for name, value in target.items()} for _, target in scenes]
        loss = sum(net([image.to(device) for image, _ in scenes], targets).values())
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(net.parameters(), 2)
        optimiser.step()
        schedule.step()
        if step % 100 == 0:
            print(f"step {step}: loss {loss.item():.3f}", flush=True)
    return net.cpu().eval()


def fold_norms(net: torch.nn.Module) -> None:
    for stage in net.backbone.body.values():
        for layer in stage:
            layer[0] = torch.nn.utils.fusion.fuse_conv_bn_eval(layer[0], layer[1])
            layer[1] = torch.nn.Identity()


def main() -> None:
    torch.manual_seed(0)
    net = train("cuda" if torch.cuda.is_available() else "cpu")
    fold_norms(net)
    # Halves are the model's true weights, so a .clnet that stores halves loses nothing.
    weights = net.state_dict()
    for name, value in weights.items():
        weights[name] = value.half()
    torch.save(weights, toy.WEIGHTS)
    torch.manual_seed(7)
    write_jpeg(
        (255 * toy.scene(480, 640, 9)[0]).round().byte(), str(toy.WEIGHTS.with_name("scene.jpg")), quality=85
    )


if __name__ == "__main__":
    main()
