"""The stages from a pinned commit to programs: source, patch, check and build."""
