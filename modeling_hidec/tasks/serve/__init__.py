"""`hidec serve`: a model behind HTTP. Only `options` and `run` can be imported without the `serve` extra."""
