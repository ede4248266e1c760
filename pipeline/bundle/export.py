"""A model for use elsewhere: a bundle zip, TorchScript and ONNX."""

import glob
import io
import zipfile
from importlib.metadata import distribution
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from monai.data import save_net_with_metadata

import glioseg
from glioseg.pipeline.bundle.config import Config
from glioseg.pipeline.bundle.onnx_file import onnx_file
from glioseg.pipeline.cases.folders import walk
from glioseg.pipeline.files import absolute_path, claimed, read_json, write_bytes
from glioseg.pipeline.inference.graphs import FILES, INDEX
from glioseg.pipeline.model_folders import PROVENANCE, WEIGHTS, find_bundle
from glioseg.transforms.core.extras import require_extra

_NO_RECORD = ".export"  # an export is never taken up again, so it leaves no such file
_WHEEL = f"glioseg-{glioseg.__version__}-py3-none-any.whl"
_WHEEL_TAGS = "Wheel-Version: 1.0\nGenerator: glioseg\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def export_model(model: str, folder: Path) -> list[Path]:
    """Write `<name>.zip`, `<name>.ts` and `<name>.onnx`, and return their paths.

    Args:
        model: a run's folder or a shipped bundle's name, which gives the files their name.
        folder: where they go. Files of those names that are there already are refused.
    """
    require_extra("export", "Exporting packs glioseg as a wheel")
    root, folder = find_bundle(model), absolute_path(folder)
    config = Config.read(root, "inference", {"device": "cpu"})
    network, metadata = config["network"], read_json(root / "configs/metadata.json")
    names = [f"{root.name}{suffix}" for suffix in (".zip", ".ts", ".onnx")]
    with claimed(folder, _NO_RECORD, map(glob.escape, names)):
        contents = (
            _bundle_zip(root),
            _torchscript(network, metadata),
            onnx_file(config, network, metadata),
        )
        for name, content in zip(names, contents, strict=True):
            write_bytes(folder / name, content)
    return [folder / name for name in names]


def _torchscript(network: torch.nn.Module, metadata: dict) -> bytes:
    buffer = io.BytesIO()
    save_net_with_metadata(torch.jit.script(network), buffer, False, meta_values=metadata)
    return buffer.getvalue()


def _bundle_zip(root: Path) -> bytes:
    """Pack the bundle without its cases, checkpoint or pictures, and with glioseg's wheel."""
    files = [
        root / "LICENSE",
        root / WEIGHTS,
        root / PROVENANCE,
        *(root / name for name in (INDEX, *FILES.values()) if (root / name).exists()),
        *walk(root / "docs"),
        *walk(root / "configs"),
    ]
    contents = {path.relative_to(root).as_posix(): path.read_bytes() for path in files}
    contents[f"wheels/{_WHEEL}"] = _own_wheel()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents.items():
            archive.writestr(f"{root.name}/{name}", content)
    return buffer.getvalue()


def _own_wheel() -> bytes:
    """Pack the running glioseg, however it was installed. No index has it to download."""
    from wheel.wheelfile import WheelFile

    installed, info = distribution("glioseg"), f"glioseg-{glioseg.__version__}.dist-info"
    description = installed.read_text("METADATA") or installed.read_text("PKG-INFO")
    with TemporaryDirectory() as folder:
        with WheelFile(path := Path(folder, _WHEEL), "w") as wheel:
            package = Path(glioseg.__file__).parent
            for file in walk(package):
                if "__pycache__" not in file.parts:
                    wheel.writestr(file.relative_to(package.parent).as_posix(), file.read_bytes())
            wheel.writestr(f"{info}/METADATA", description)
            wheel.writestr(f"{info}/entry_points.txt", installed.read_text("entry_points.txt"))
            wheel.writestr(f"{info}/WHEEL", _WHEEL_TAGS)
        return path.read_bytes()
