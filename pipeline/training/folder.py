"""Making a run's folder a complete bundle, with the settings that it is trained with."""

from pathlib import Path
from typing import Any

from glioseg.pipeline.bundle.config import Config, definitions
from glioseg.pipeline.bundle.folders import PROVENANCE, SHIPPED, read_provenance
from glioseg.pipeline.cases.case import item_digest
from glioseg.pipeline.cases.manifest import datalist
from glioseg.pipeline.files import digest, read_json, write_bytes, write_json, write_record
from glioseg.pipeline.threads import prefetch
from glioseg.transforms.core.errors import InputError

# What a model is: inference must take these from training, with all that they refer to.
_MODEL_IDS = ("network_def", "preprocessing", "inferer")
# Where and how a run computes, as opposed to what. They may change when it resumes, and are
# saved at these values, so that a run's configs carry nothing over to other data or machines.
_CIRCUMSTANCES = {
    "bundle_root": ".",
    "dataset_dir": "$@bundle_root + '/split.json'",
    "output_dir": "run",
    "skip_unlabelled": False,
    **dict.fromkeys(("labels", "cache_dir", "init_from", "run_name")),
    **dict.fromkeys(("device", "precision", "skull", "align"), "auto"),
}
_CARD = """# A model trained with glioseg

It follows the recipe of `{bundle}`. `configs/train.json` has its settings, `split.json` its
cases, `models/provenance.json` the patients that it was trained and chosen on, and `history.csv`
its validation scores by epoch.

    glioseg segment DATA -o OUT --model THIS_FOLDER

This is research software, not a medical device.
"""
_DATA_LICENSE = """These weights are subject to the terms of their training data, and of any
weights that they started from. State those terms here before sharing them.
"""


def fingerprint(config: Config) -> dict[str, str]:
    """Return a digest of each thing that decides the weights: every setting, and the data."""
    parts = {key: value for key, value in config.raw.items() if key not in _CIRCUMSTANCES}
    for side in ("train", "validate"):
        items = config[f"{side}::dataset"].data
        parts[f"the cases to {side} on"] = [
            future.result() for future in prefetch(item_digest, items)
        ]
    return {key: digest(value)[:16] for key, value in parts.items()}


def earlier_provenance(folder: Path, expected: dict[str, str]) -> dict[str, Any] | None:
    """Return the record of the same run begun here earlier; any other content is an error."""
    if (folder / PROVENANCE).exists():
        provenance = read_provenance(folder)
        stored = provenance["fingerprint"]
        if changed := sorted(
            key for key in stored | expected if stored.get(key) != expected.get(key)
        ):
            raise InputError(
                f"{folder} holds a different run; what differs is {', '.join(changed)}. Choose "
                "another folder. To train on from its weights, add --from (or --init_from)."
            )
        return provenance
    taken = ("configs", "docs", "LICENSE", "history.csv", "split.json", "checkpoint.pt", "run.json")
    found = [name for name in taken if (folder / name).exists()] + list(folder.glob("models/*"))
    if found:
        raise InputError(f"{folder} already holds {found[0]}. Choose an empty folder for the run.")
    return None


def write_bundle(config: Config, folder: Path) -> None:
    source, shipped = Path(config["bundle_root"]), SHIPPED / config.bundle
    source = source if (source / "configs/inference.json").exists() else shipped
    train = {key: _CIRCUMSTANCES.get(key, value) for key, value in config.raw.items()}
    model = definitions(_MODEL_IDS, train)
    inference = read_json(source / "configs/inference.json") | model
    write_json(folder / "configs/train.json", train)
    write_json(folder / "configs/inference.json", inference)
    write_json(folder / "configs/metadata.json", _metadata(config, source))
    for name in ("evaluate.json", "multi_gpu_train.json", "logging.conf"):
        write_bytes(folder / "configs" / name, (source / "configs" / name).read_bytes())
    write_bytes(folder / "LICENSE", (shipped / "LICENSE").read_bytes())
    write_bytes(folder / "docs/README.md", _CARD.format(bundle=config.bundle).encode())
    write_bytes(folder / "docs/data_license.txt", _DATA_LICENSE.encode())
    write_record(folder / "split.json", datalist(config["cohort"].sides))


def _metadata(config: Config, source: Path) -> dict[str, Any]:
    metadata = read_json(source / "configs/metadata.json")
    image = metadata["network_data_format"]["inputs"]["image"]
    slices = image["slices_per_sequence"]
    channels = [name for name in config["sequences"] for _ in range(slices)]
    image |= {"num_channels": len(channels), "channel_def": dict(enumerate(channels))}
    own = {"data_source": "The cases in split.json", "version": "0.1.0"}
    metadata.pop("eval_metrics", None)
    return metadata | own | {"changelog": {"0.1.0": "Trained with glioseg"}}
