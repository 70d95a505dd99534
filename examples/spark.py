"""Classify a Spark DataFrame: `python examples/spark.py MODEL FILE.csv OUTPUT`. It needs pyspark and Java.

OUTPUT becomes a folder of Parquet files. On a cluster, each worker needs hidec and MODEL at the same path.
"""

import sys
from collections.abc import Iterator
from functools import cache
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import DoubleType, StringType, StructType

import modeling_hidec

ANSWERS = StructType().add("predicted_id", StringType()).add("predicted_label", StringType())
ANSWERS.add("predicted_score", DoubleType())


@cache
def model_in(folder: str) -> Any:
    """A worker imports this module once, and so loads the model once for all its partitions."""
    return modeling_hidec.load(folder, device="cpu")


def classify(rows: DataFrame, folder: str, text_column: str = "text") -> DataFrame:
    """The rows with the columns of `ANSWERS` added."""
    rows.sparkSession.sparkContext.addPyFile(__file__)
    schema = StructType([*rows.schema, *ANSWERS])

    def answer(batches: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        from spark import model_in  # By name: a function of the main program would come as a copy, with no cache.

        for batch in batches:
            answered = modeling_hidec.predict_frame(model_in(folder), batch, text_column=text_column)
            yield answered[schema.fieldNames()]

    return rows.mapInPandas(answer, schema)


if __name__ == "__main__":
    folder, source, output = sys.argv[1:]
    session = SparkSession.builder.getOrCreate()
    classify(session.read.csv(source, header=True, multiLine=True, escape='"'), folder).write.parquet(output)
