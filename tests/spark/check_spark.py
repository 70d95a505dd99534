"""The Spark example. It needs pyspark and Java, so it runs only when named: `pytest -s tests/spark/check_spark.py`.

HIDEC_MODEL and HIDEC_TEXTS, a model and a table of texts, replace the tiny ones, for the speeds to mean something.
"""

import os
import sys
import time

import pandas as pd
from pyspark.sql import SparkSession
from support import CHECKOUT, random_texts

from modeling_hidec import load, predict_frame, read_rows

WORKERS = 2


def test_spark_answers_as_one_process_does_and_each_worker_loads_the_model_once(trained, monkeypatch):
    monkeypatch.syspath_prepend(CHECKOUT / "examples")
    monkeypatch.setenv("PYSPARK_PYTHON", sys.executable)
    import spark

    folder = os.environ.get("HIDEC_MODEL") or str(trained())
    file = os.environ.get("HIDEC_TEXTS")
    texts = [text for text, _ in read_rows(file)] if file else random_texts(0, 400)
    frame = pd.DataFrame({"number": range(len(texts) + 1), "text": [*texts, None]})
    model = load(folder, device="cpu")
    predict_frame(model, frame[:10])
    start = time.perf_counter()
    expected = predict_frame(model, frame)
    alone = time.perf_counter() - start

    settings = {"spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1", "spark.ui.enabled": "false"}
    with SparkSession.builder.master(f"local[{WORKERS}]").config(map=settings).getOrCreate() as session:
        given = session.createDataFrame(frame).repartition(2 * WORKERS)
        rows = spark.classify(given, folder)
        rows.toPandas()  # The workers start, and load the model.
        start = time.perf_counter()
        found = rows.toPandas().sort_values("number", ignore_index=True)
        shared = time.perf_counter() - start

        def cache_counts(batches):
            from spark import model_in

            list(batches)
            yield pd.DataFrame([model_in.cache_info()[:2]], columns=["hits", "loads"])

        counts = given.mapInPandas(cache_counts, "hits long, loads long").toPandas()

    print(f"Rows a second: {len(frame) / alone:,.0f} in one process, {len(frame) / shared:,.0f} on {WORKERS} workers.")
    assert found["predicted_id"].fillna("").tolist() == expected["predicted_id"].fillna("").tolist()
    pd.testing.assert_series_equal(found["predicted_score"], expected["predicted_score"], atol=1e-4)
    assert counts["loads"].max() == 1 and counts["hits"].max() > 1
