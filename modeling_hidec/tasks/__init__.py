"""The jobs that users do with a model, a folder for each."""
