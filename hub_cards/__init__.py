"""Cards, the HTML report and uploads. Everything here takes plain data; `modeling_hidec` supplies it."""
