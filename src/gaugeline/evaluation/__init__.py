"""The operations that users call most: run, resume, compare, gate and sign off."""
