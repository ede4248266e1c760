"""Public data for users who have none."""

import shutil
from pathlib import Path

from monai.apps import DecathlonDataset, download_url, extractall

from glioseg.pipeline.files import locked
from glioseg.transforms.core.errors import InputError

TASK = "Task01_BrainTumour"


def download_decathlon(folder: Path, url: str | None = None, md5: str | None = None) -> Path:
    """Fetch and unpack the Decathlon's brain tumours (7 GB), and return the dataset's folder.

    An archive that is already in the folder is checked and used. `url` names a mirror.
    """
    target, archive, unpacking = folder / TASK, folder / f"{TASK}.tar", folder / ".unpacking"
    with locked(folder):
        if target.exists():
            return target
        url, md5 = url or DecathlonDataset.resource[TASK], md5 or DecathlonDataset.md5[TASK]
        try:
            download_url(url, archive, md5, hash_type="md5")
        except (RuntimeError, ValueError, OSError) as error:
            raise InputError(
                f"{url} could not be fetched intact ({error}). Delete any {archive}, and try "
                "again; or put a good copy there."
            ) from None
        shutil.rmtree(unpacking, ignore_errors=True)
        extractall(archive, unpacking)
        (unpacking / TASK).rename(target)
        shutil.rmtree(unpacking)
    return target
