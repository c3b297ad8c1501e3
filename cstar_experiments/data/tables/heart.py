"""UCI's Heart Disease data from four hospitals, split as FLamby's Fed-Heart-Disease is."""

import hashlib
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.model_selection import train_test_split

from cstar_experiments.data.labelled.sources import download
from cstar_experiments.errors import InputError

URL = "https://archive.ics.uci.edu/ml/machine-learning-databases/heart-disease"
#: Each hospital's file: its bytes and its SHA-256.
FILES = {
    "cleveland": (18461, "a74b7efa387bc9d108d7d0115d831fe9b414b29ae7124f331b622b4efa0427c8"),
    "hungarian": (10263, "d1ad108f785768cd3d7e82dc522e6f5a61eea93cccfb3a46ee8076f73fc3d796"),
    "switzerland": (4109, "834a405ccf5b66ab4056bb77794adc8df0b7125186454c0a1d002d33c6c3b314"),
    "va": (6737, "e7c93d8d0d2acdadfa4c5e8de768e2191e7f618b952e29623f1f0d5949ff6b8f"),
}
INPUTS = ["age", "sex", "cp", "trestbps", "chol", "fbs", "restecg", "thalach", "exang", "oldpeak"]
#: Mostly unknown outside Cleveland.
DROPPED = ["slope", "ca", "thal"]
TRAIN_SHARE = 0.66


def read_heart(data_dir: Path) -> pd.DataFrame:
    """The 740 complete rows: 13 inputs, `hospital` and `disease`. Downloads what is absent."""
    paths = {name: data_dir / "heart" / f"processed.{name}.data" for name in FILES}
    if not all(path.exists() for path in paths.values()):
        download(official_files(), data_dir / "heart")
    hospitals = []
    for name, path in paths.items():
        if hashlib.sha256(path.read_bytes()).hexdigest() != FILES[name][1]:
            raise InputError(f"{path} is not UCI's file. Replace it by {URL}/{path.name}.")
        rows = pd.read_csv(path, names=[*INPUTS, *DROPPED, "disease"], na_values="?")
        hospitals.append(rows.drop(columns=DROPPED).dropna().assign(hospital=name))
    frame = pd.concat(hospitals, ignore_index=True).astype({"cp": int, "restecg": int})
    frame["disease"] = (frame.pop("disease") > 0).astype(int)
    return pd.get_dummies(frame, columns=["cp", "restecg"], drop_first=True, dtype=int)


def split_heart(frame: pd.DataFrame, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The training rows and the test rows. FLamby's `seed` is 43."""
    tested = []
    for name, rows in frame.groupby("hospital"):
        # Switzerland has one healthy patient.
        strata = None if name == "switzerland" else rows["disease"]
        shares = {"train_size": TRAIN_SHARE, "test_size": 1 - TRAIN_SHARE}
        tested += list(
            train_test_split(rows.index, random_state=seed, stratify=strata, **shares)[1]
        )
    return frame.drop(index=tested), frame.loc[sorted(tested)]


def official_files() -> dict[str, Any]:
    """As `sources.download` takes them."""
    from tensorflow_datasets.core.download.checksums import UrlInfo
    from tensorflow_datasets.core.utils import Size

    files = {f"processed.{name}.data": about for name, about in FILES.items()}
    return {f"{URL}/{file}": UrlInfo(Size(n), sha, file) for file, (n, sha) in files.items()}
