"""Cards, the HTML report and uploads. All take plain data, which `modeling_hidec` supplies."""
