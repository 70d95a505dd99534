"""Opens, runs without torch, saves and exports models. Files and folders appear whole, and replace only our own."""
