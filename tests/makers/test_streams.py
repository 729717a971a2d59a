import sys
from pathlib import Path

import av
import clarinet

ROOT = Path(__file__).resolve().parents[2]


def test_the_example_watches_several_videos(tmp_path, run):
    scene = clarinet.load_image(ROOT / "examples/shapes/scene.jpg")
    for name, frames in {"a.mkv": [scene, scene, 0 * scene], "b.mkv": [scene]}.items():
        with av.open(tmp_path / name, "w") as container:
            stream = container.add_stream("ffv1", width=scene.shape[1], height=scene.shape[0], pix_fmt="bgr0")
            for frame in [*map(av.VideoFrame.from_ndarray, frames), None]:
                container.mux(stream.encode(frame))
    example, model = ROOT / "examples/python/detect_streams.py", ROOT / "examples/shapes/shapes.clnet"
    done = run(f"{sys.executable} {example} {model} a.mkv b.mkv c.mkv")
    lines = sorted(done.stdout.splitlines())
    assert lines[0].startswith("4 frames") and lines[2] == "a.mkv, frame 2: nothing"
    assert "triangle" in lines[1] and lines[3] == lines[1].replace("a.mkv", "b.mkv")
    assert done.returncode == 1 and "c.mkv" in done.stderr
