"""Converts torchvision's detectors. It needs the extra: pip install "clarinet[torchvision]"."""
