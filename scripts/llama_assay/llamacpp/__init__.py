"""Knowledge that changes with llama.cpp: its options, flags, log lines and kernel names."""
