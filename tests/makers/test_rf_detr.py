"""RF-DETR's own exports, against its own predictor."""

import clarinet
import pytest
import rfdetr
import torch
from comparing import FULL_SIZE, PRECISIONS, check_detections, operators_of
from yolo import give_statistics


@pytest.mark.parametrize("variant", ["RFDETRSegNano", *["RFDETRNano"] * FULL_SIZE])
def test_detections_are_the_makers(variant, photos, tmp_path, run):
    sizes = {} if FULL_SIZE else {"resolution": 144, "positional_encoding_size": 12, "dec_layers": 2}
    maker = getattr(rfdetr, variant)(pretrain_weights=None, device="cpu", **sizes)
    net = maker.model.model
    for name, value in net.named_parameters():
        if (
            "bbox_embed.layers.2.weight" in name
            or "sampling_offsets.weight" in name
            or "attention_weights.weight" in name
        ):
            value.normal_(0, 0.02)
    give_statistics(net.class_embed, -3.7, 1.3)
    maker.predict(str(photos[0]))

    makers = {"f32": maker}
    if "f16" in PRECISIONS:
        on_gpu = getattr(rfdetr, variant)(pretrain_weights=None, device="cuda", **sizes)
        on_gpu.model.model.load_state_dict(net.state_dict())
        makers["f16"] = on_gpu.inference(compile=False, dtype=torch.float16)

    def predict(photo, precision):
        found = makers[precision].predict(str(photo))
        result = {
            "boxes": torch.tensor(found.xyxy),
            "labels": torch.tensor(found.class_id),
            "scores": torch.tensor(found.confidence),
        }
        return result | ({"masks": lambda row: found.mask[row]} if found.mask is not None else {})

    model = maker.export(output_dir=str(tmp_path), verbose=False)
    check_detections(model, photos, predict, variant)
    assert len(clarinet.load(model).class_names) == net.class_embed.out_features
    assert "DeformableAttention" in operators_of(run, model)[0]
