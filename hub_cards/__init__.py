"""Cards and the HTML report. They take plain data, which `modeling_hidec` supplies."""
