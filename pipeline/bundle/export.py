"""A model for use elsewhere: a bundle zip, TorchScript and ONNX."""

import io
import zipfile
from importlib.metadata import distribution
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from monai.data import save_net_with_metadata

import glioseg
from glioseg.pipeline.bundle.config import Config
from glioseg.pipeline.bundle.folders import (
    PROVENANCE,
    WEIGHTS,
    find_bundle,
    require_outside_bundles,
)
from glioseg.pipeline.cases.folders import walk
from glioseg.pipeline.files import locked, read_json, write_bytes
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.extras import require_extra

_WHEEL = f"glioseg-{glioseg.__version__}-py3-none-any.whl"
_WHEEL_TAGS = "Wheel-Version: 1.0\nGenerator: glioseg\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def export_model(model: str, folder: Path) -> list[Path]:
    """Write `<name>.zip`, `<name>.ts` and `<name>.onnx`, named for the model's folder."""
    require_extra("export", "Exporting writes ONNX and a wheel")
    require_outside_bundles(folder)
    root = find_bundle(model)
    network = Config.read(root, "inference", {"device": "cpu"})["network"]
    metadata = read_json(root / "configs/metadata.json")
    paths = [folder / f"{root.name}{suffix}" for suffix in (".zip", ".ts", ".onnx")]
    with locked(folder):
        if taken := [path for path in paths if path.exists()]:
            raise InputError(f"{taken[0]} exists. Delete it, or choose another folder.")
        contents = _bundle_zip(root), _torchscript(network, metadata), _onnx(network, metadata)
        for path, content in zip(paths, contents, strict=True):
            write_bytes(path, content)
    return paths


def _torchscript(network: torch.nn.Module, metadata: dict) -> bytes:
    buffer = io.BytesIO()
    save_net_with_metadata(torch.jit.script(network), buffer, False, meta_values=metadata)
    return buffer.getvalue()


def _onnx(network: torch.nn.Module, metadata: dict) -> bytes:
    channels = metadata["network_data_format"]["inputs"]["image"]["num_channels"]
    free = {0: "batch", 2: "height", 3: "width"}
    buffer = io.BytesIO()
    torch.onnx.export(
        network,
        (torch.zeros(1, channels, 64, 64),),
        buffer,  # type: ignore[arg-type]
        input_names=["image"],
        output_names=["logits"],
        dynamic_axes={"image": free, "logits": free},
        dynamo=False,
    )
    return buffer.getvalue()


def _bundle_zip(root: Path) -> bytes:
    """Pack the bundle without its cases, checkpoint or pictures, and with glioseg's wheel."""
    files = [
        root / "LICENSE",
        root / WEIGHTS,
        root / PROVENANCE,
        *root.glob("docs/*"),
        *root.glob("configs/*"),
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
