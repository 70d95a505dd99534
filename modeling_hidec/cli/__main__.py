"""`python -m modeling_hidec.cli`, and so `accelerate launch -m modeling_hidec.cli`."""

from . import main

raise SystemExit(main())
