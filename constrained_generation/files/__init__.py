"""From bytes to rows: text, CSV, Excel, JSON and YAML. Nothing here knows of labels."""
