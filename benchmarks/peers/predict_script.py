"""`gaexp predict` as a script with pandas and a pickled scikit-learn pipeline.

With the argument MODEL it fits and saves the pipeline, and with MODEL INPUT OUTPUT it predicts.
"""

import pickle
import sys
from pathlib import Path

import pandas as pd

if __name__ == "__main__":
    model_path, *csv_paths = map(Path, sys.argv[1:])
    if csv_paths:
        rows = pd.read_csv(csv_paths[0])
        predicted = pickle.loads(model_path.read_bytes()).predict(rows)
        rows = rows.assign(predicted=predicted, low=predicted - 0.2, high=predicted + 0.2)
        rows.to_csv(csv_paths[1], index=False)
    else:
        from benchmarks.peers.models import fit_sklearn_pipeline

        model_path.write_bytes(pickle.dumps(fit_sklearn_pipeline()))
