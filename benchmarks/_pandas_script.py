"""The peer of `idestream run`: python _pandas_script.py IN OUT.

It reads large chunks and scales them online. On each 1,000 rows it predicts, and then learns.
"""

import sys

import numpy as np
import pandas as pd
from sklearn.cluster import MiniBatchKMeans
from sklearn.preprocessing import StandardScaler

CHUNK, STEP = 100_000, 1_000


def chunks(path):
    if path.endswith(".csv"):
        return pd.read_csv(path, chunksize=CHUNK)
    if path.endswith(".jsonl"):
        return pd.read_json(path, lines=True, chunksize=CHUNK, convert_dates=False)
    from pyarrow.parquet import ParquetFile

    return (batch.to_pandas() for batch in ParquetFile(path).iter_batches(CHUNK))


def outputs(path):
    scaler, model = StandardScaler(), MiniBatchKMeans(10, n_init=1, random_state=0, compute_labels=False)
    row = 0
    for chunk in chunks(path):
        x = chunk.drop(columns="label", errors="ignore").select_dtypes("number").to_numpy(float)
        x = np.ascontiguousarray(np.nan_to_num(scaler.partial_fit(x).transform(x), copy=False))
        clusters = np.full(len(x), -1)
        for start in range(0, len(x), STEP):
            if row or start:
                clusters[start : start + STEP] = model.predict(x[start : start + STEP])
            model.partial_fit(x[start : start + STEP])
        labels = {"label": chunk["label"].array} if "label" in chunk else {}
        yield pd.DataFrame({"row": np.arange(row, row + len(x)), "cluster": clusters, **labels})
        row += len(x)


def main(source, target):
    if target.endswith(".parquet"):
        pd.concat(outputs(source)).to_parquet(target, index=False)
        return
    for index, frame in enumerate(outputs(source)):
        mode = "a" if index else "w"
        if target.endswith(".csv"):
            frame.to_csv(target, mode=mode, header=not index, index=False)
        else:
            frame.to_json(target, mode=mode, orient="records", lines=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
