"""`python -m modeling_hidec.cli`, and so `accelerate launch -m modeling_hidec.cli`."""

from modeling_hidec.cli import main

raise SystemExit(main())
